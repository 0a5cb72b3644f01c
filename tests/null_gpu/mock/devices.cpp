#include "devices.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <vector>

#include "card.h"
#include "trace.h"

namespace null_gpu {
namespace {

std::array<std::atomic<bool>, kMostCards> contexts;

std::vector<int> read_visible_cards() {
  std::vector<int> all(card_count());
  std::iota(all.begin(), all.end(), 0);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<int> visible;
  for (const auto part : std::views::split(std::string_view(list), ',')) {
    const std::string name(part.begin(), part.end());
    const auto found = std::ranges::find_if(all, [&](int index) {
      return name == std::to_string(index) ||
             (name.starts_with("GPU-") && uuid_text(index).starts_with(name));
    });
    // CUDA ignores all that follows a name it does not know.
    if (found == all.end()) break;
    visible.push_back(*found);
  }
  return visible;
}

const std::vector<int>& visible_cards() {
  static const auto* const cards = new std::vector(read_visible_cards());
  return *cards;
}

}  // namespace

int device_count() { return static_cast<int>(visible_cards().size()); }
bool is_device(int device) { return device >= 0 && device < device_count(); }
int index_of(int device) { return visible_cards().at(device); }

int& current_device() {
  thread_local int device = 0;
  return device;
}

void use_context(int device) {
  if (is_device(device) && !contexts[device].exchange(true))
    record("context", "", index_of(device));
}

bool has_context(int device) { return is_device(device) && contexts[device]; }

}  // namespace null_gpu
