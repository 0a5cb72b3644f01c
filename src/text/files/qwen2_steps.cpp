#include "qwen2_steps.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace lockstep::text {
namespace {

constexpr const char* kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

nlohmann::json qwen2_split() {
  return {{"type", "Split"},
          {"pattern", {{"Regex", kQwen2Pattern}}},
          {"behavior", "Isolated"},
          {"invert", false}};
}

bool has_qwen2_steps(const Definition& definition) {
  const std::vector<Spec> normalizers = definition.normalizer.steps("normalizers");
  const std::vector<Spec> steps = definition.pre_tokenizer.steps("pretokenizers");
  const Spec& model = definition.model.settings;
  return normalizers.size() == 1 && normalizers[0]["type"].text() == "NFC" && steps.size() == 2 &&
         steps[0].json() == qwen2_split() && !steps[1]["use_regex"].flag_or(true) &&
         !model["ignore_merges"].flag_or(false) && model["unk_token"].is_null();
}

}  // namespace

void set_qwen2_steps(Definition& definition, bool add_prefix_space) {
  const nlohmann::json bytes = {{"type", "ByteLevel"},
                                {"add_prefix_space", add_prefix_space},
                                {"trim_offsets", true},
                                {"use_regex", false}};
  definition.normalizer = Spec::built_in({{"type", "NFC"}});
  definition.pre_tokenizer = Spec::built_in(
      {{"type", "Sequence"}, {"pretokenizers", nlohmann::json::array({qwen2_split(), bytes})}});
}

bool impose_qwen2_steps(Definition& definition) {
  const std::vector<Spec> steps = definition.pre_tokenizer.steps("pretokenizers");
  const auto bytes = std::ranges::find_if(
      steps, [](const Spec& step) { return step["type"].text() == "ByteLevel"; });
  if (bytes == steps.end() || definition.model.kind != ModelKind::kBpe) {
    spdlog::warn(
        "AutoTokenizer takes the tokenizer of a qwen2 model for byte-level BPE, which this one is "
        "not. Load the saved tokenizer with PreTrainedTokenizerFast.from_pretrained.");
    return false;
  }
  const bool flags_changed = definition.added_tokens.reset_special_flags();
  if (has_qwen2_steps(definition)) return flags_changed;
  spdlog::info("Using NFC and Qwen's split pattern, as AutoTokenizer does for every qwen2 model");
  set_qwen2_steps(definition, (*bytes)["add_prefix_space"].flag_or(true));
  definition.model.settings = Spec::built_in({{"type", "BPE"}});
  return true;
}

}  // namespace lockstep::text
