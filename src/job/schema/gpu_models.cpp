#include "lockstep/job/detail/gpu_models.h"

#include <algorithm>
#include <array>
#include <regex>

#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

constexpr auto kGpuModels = std::to_array<GpuModel>({
    {"T4", "Tesla T4", 15360, 6, 75},
    {"L4", "NVIDIA L4", 23034, 12, 89},
    {"L40S", "NVIDIA L40S", 46068, 15, 89},
    {"RTX3090", "NVIDIA GeForce RTX 3090", 24576, 8, 86},
    {"RTX4090", "NVIDIA GeForce RTX 4090", 24564, 8, 89},
    {"A100-40GB", "NVIDIA A100-SXM4-40GB", 40960, 200, 80},
    {"A100-80GB", "NVIDIA A100-SXM4-80GB", 81920, 200, 80},
    {"H100", "NVIDIA H100 80GB HBM3", 81559, 340, 90},
    {"H200", "NVIDIA H200", 143771, 340, 90},
    {"B200", "NVIDIA B200", 183359, 650, 100},
});

/// People write `RTX 4090` and `a100_80gb` too.
std::string letters_and_digits(std::string_view name) {
  std::string plain = ascii_lower(name);
  std::erase_if(plain, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  return plain;
}

}  // namespace

std::span<const GpuModel> gpu_models() { return kGpuModels; }

std::optional<GpuRequest> parse_gpu_request(std::string_view text) {
  const std::regex form(R"((?:([1-9]\d{0,3})(?:x|\*|×))?(?:([1-9]\d{0,3})gi?b|(.+)))");
  const std::string plain = letters_and_digits(text);
  std::smatch parts;
  if (text.starts_with('-') || !std::regex_match(plain, parts, form)) return std::nullopt;
  const int count = parts[1].matched ? std::stoi(parts[1]) : 1;
  constexpr std::int64_t kMib = std::int64_t{1024} * 1024;
  // Vendors say GB and mean GiB.
  if (parts[2].matched)
    return GpuRequest{count, parts[2].str() + "GB", std::stoll(parts[2]) * 1024 * kMib};
  for (const GpuModel& model : kGpuModels) {
    if (letters_and_digits(model.name) == parts[3].str())
      return GpuRequest{count, std::string(model.name), model.memory_mib * kMib, &model};
  }
  return std::nullopt;
}

}  // namespace lockstep
