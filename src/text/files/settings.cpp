#include "settings.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "chat_templates.h"
#include "file_limits.h"
#include "lockstep/base/files.h"
#include "lockstep/base/strings.h"
#include "model_files.h"

namespace lockstep::text {
namespace {

// In the order in which transformers gives them ids.
constexpr std::array kNamedTokens = {"bos_token", "eos_token", "unk_token", "sep_token",
                                     "pad_token", "cls_token", "mask_token"};

/// A class's defaults for those.
std::array<std::string_view, kNamedTokens.size()> default_tokens(Family family) {
  constexpr std::string_view kEnd = "<|endoftext|>";
  switch (family) {
    case Family::kGpt2:
      return {kEnd, kEnd, kEnd};
    case Family::kGptNeox:
      return {kEnd, kEnd, kEnd, "", "<|padding|>"};
    case Family::kQwen2:
      return {"", kEnd, kEnd, "", kEnd};
    case Family::kLlama:
      return {"<s>", "</s>", "<unk>"};
    case Family::kGemma:
      return {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"};
    case Family::kRoberta:
      return {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
    case Family::kBert:
      return {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
    case Family::kOther:
      break;
  }
  return {};
}

struct FamilyName {
  std::string_view model_type;
  std::string_view tokenizer_class;
  Family family;
};

constexpr auto kFamilies = std::to_array<FamilyName>({
    {"gpt2", "GPT2Tokenizer", Family::kGpt2},
    {"gpt_neo", "GPT2Tokenizer", Family::kGpt2},
    {"roberta", "RobertaTokenizer", Family::kRoberta},
    {"xlm-roberta", "XLMRobertaTokenizer", Family::kRoberta},
    {"bert", "BertTokenizer", Family::kBert},
    {"electra", "ElectraTokenizer", Family::kBert},
    {"distilbert", "DistilBertTokenizer", Family::kBert},
    // The model types llama and mistral come with several kinds of tokenizer.
    {"", "LlamaTokenizer", Family::kLlama},
    {"qwen2", "Qwen2Tokenizer", Family::kQwen2},
    {"qwen3", "Qwen2Tokenizer", Family::kQwen2},
    {"camembert", "CamembertTokenizer", Family::kRoberta},
    {"gpt_neox", "GPTNeoXTokenizer", Family::kGptNeox},
    {"gemma2", "GemmaTokenizer", Family::kGemma},
    {"gemma3_text", "GemmaTokenizer", Family::kGemma},
});

/// What AutoTokenizer chooses a class by. Each is empty if no file gives it.
struct Naming {
  std::string tokenizer_class;
  std::string model_type;
};

Naming read_naming(const fs::path& folder, const Spec& config) {
  const Spec model_config = read_if_present(folder / "config.json");
  return {config["tokenizer_class"].text_or(model_config["tokenizer_class"].text_or("")),
          model_config["model_type"].text_or("")};
}

Family find_family(const fs::path& folder, const Naming& naming, Family fallback) {
  const auto& [name, type] = naming;
  // transformers 5 loads a qwen2 vocabulary with Qwen2Tokenizer, whichever class the files name.
  if (type == "qwen2" && !fs::exists(folder / "tokenizer.json")) return Family::kQwen2;
  if (name.empty() && type.empty()) return fallback;
  for (const FamilyName& entry : kFamilies) {
    if (name.empty() ? type == entry.model_type : name.starts_with(entry.tokenizer_class)) {
      return entry.family;
    }
  }
  return name.empty() ? fallback : Family::kOther;
}

std::string_view default_token(Family family, std::string_view key) {
  return default_tokens(family).at(std::ranges::find(kNamedTokens, key) - kNamedTokens.begin());
}

std::optional<std::int64_t> read_length_limit(const Spec& config) {
  constexpr double kNoLimit = 1e15;  // transformers writes 1e30.
  const Spec limit = config[config.has("model_max_length") ? "model_max_length" : "max_len"];
  if (limit.is_null() || limit.number() < 1 || limit.number() > kNoLimit) return std::nullopt;
  return static_cast<std::int64_t>(limit.number());
}

// The text tokenizers that have `token_type_ids` among their `model_input_names` in transformers 5,
// and the model types that get one of them. The type distilbert does too, but has no segments, and
// its model rejects them in transformers 4.
constexpr std::array kClassesWithTypeIds = {"BertTokenizer",
                                            "ConvBertTokenizer",
                                            "DebertaTokenizer",
                                            "DebertaV2Tokenizer",
                                            "DPRContextEncoderTokenizer",
                                            "DPRQuestionEncoderTokenizer",
                                            "ElectraTokenizer",
                                            "FNetTokenizer",
                                            "LayoutLMTokenizer",
                                            "LxmertTokenizer",
                                            "MobileBertTokenizer",
                                            "SqueezeBertTokenizer"};
constexpr std::array kTypesWithTypeIds = {
    "bert", "convbert", "deberta", "deberta-v2",    "dpr",        "electra",    "ernie",
    "fnet", "layoutlm", "lxmert",  "megatron-bert", "mobilebert", "nomic_bert", "squeezebert"};

bool passes_type_ids(const fs::path& folder, const Spec& config, const Naming& naming) {
  if (config.has("model_input_names")) {
    return std::ranges::any_of(config["model_input_names"].items(),
                               [](const Spec& name) { return name.text() == "token_type_ids"; });
  }
  if (const std::string& name = naming.tokenizer_class; !name.empty()) {
    return std::ranges::any_of(kClassesWithTypeIds,
                               [&](const char* known) { return name.starts_with(known); });
  }
  if (!naming.model_type.empty())
    return std::ranges::count(kTypesWithTypeIds, naming.model_type) > 0;
  // Only BertTokenizer reads a lone vocab.txt.
  return !fs::exists(folder / "tokenizer.json") && !fs::exists(folder / "vocab.json");
}

}  // namespace

AddedToken read_added_token(const Spec& spec) {
  const Spec content = spec.is_object() ? spec["content"] : spec;
  if (content.text().empty()) content.fail("a token cannot be empty");
  if (!spec.is_object()) return {.content = content.text()};
  const bool special = spec["special"].flag_or(true);
  return {.content = content.text(),
          .single_word = spec["single_word"].flag_or(false),
          .lstrip = spec["lstrip"].flag_or(false),
          .rstrip = spec["rstrip"].flag_or(false),
          .normalized = spec["normalized"].flag_or(!special),
          .special = special};
}

void add_listed_token(Definition& definition, AddedToken token, TokenId listed_id) {
  const std::string content = token.content;
  const TokenId id = definition.added_tokens.add(std::move(token), definition.model);
  if (id == listed_id) return;
  spdlog::warn("The tokenizer lists {} with id {}; as in `tokenizers`, it gets id {}.", content,
               listed_id, id);
}

Settings::Settings(const fs::path& folder, Family fallback)
    : config_(read_if_present(folder / "tokenizer_config.json")),
      chat_template_(read_chat_template(folder, config_)) {
  const Naming naming = read_naming(folder, config_);
  family_ = find_family(folder, naming, fallback);
  passes_type_ids_ = passes_type_ids(folder, config_, naming);
  if (config_.has("added_tokens_decoder")) return;  // It replaces the two older files.
  special_tokens_ = read_if_present(folder / "special_tokens_map.json");
  added_tokens_ = read_if_present(folder / "added_tokens.json");
}

std::optional<AddedToken> Settings::named_token(const std::string& key) const {
  for (const Spec* file : {&special_tokens_, &config_}) {
    if (!file->has(key)) continue;
    const Spec entry = (*file)[key];
    if (entry.is_null() || (!entry.is_object() && entry.text().empty())) return std::nullopt;
    AddedToken token = read_added_token(entry);
    token.special = true;
    return token;
  }
  const std::string_view content = default_token(family_, key);
  if (content.empty()) return std::nullopt;
  return AddedToken{.content = std::string(content)};
}

std::vector<AddedToken> Settings::special_tokens() const {
  std::vector<AddedToken> tokens;
  for (const char* key : kNamedTokens) {
    if (const auto token = named_token(key)) tokens.push_back(*token);
  }
  for (const Spec* file : {&config_, &special_tokens_}) {
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const Spec list = (*file)[key];
      if (list.is_object()) {
        for (const std::string& name : list.keys()) tokens.push_back(read_added_token(list[name]));
      } else {
        for (const Spec& item : list.items()) tokens.push_back(read_added_token(item));
      }
    }
  }
  return tokens;
}

void Settings::add_numbered_tokens(Definition& definition) const {
  std::map<TokenId, AddedToken> tokens;
  const Spec decoder = config_["added_tokens_decoder"];
  for (const std::string& key : decoder.keys()) {
    const TokenId id = parse_exact<TokenId>(key).value_or(-1);
    if (id < 0) decoder[key].fail("the key is not an id");
    tokens[id] = read_added_token(decoder[key]);
  }
  std::set<std::string> specials;
  for (const AddedToken& token : special_tokens()) specials.insert(token.content);
  for (const std::string& content : added_tokens_.keys()) {
    const bool special = specials.contains(content);
    tokens[added_tokens_[content].index()] = {
        .content = content, .normalized = !special, .special = special};
  }
  for (const auto& [id, token] : tokens) add_listed_token(definition, token, id);
}

void Settings::apply(Definition& definition) const {
  add_numbered_tokens(definition);
  for (const AddedToken& token : special_tokens()) {
    definition.added_tokens.add(token, definition.model);
  }
  for (const char* key : kNamedTokens) {
    if (const auto token = named_token(key)) definition.named_tokens[key] = token->content;
  }
  definition.model_max_length = read_length_limit(config_);
  definition.passes_type_ids = passes_type_ids_;
  definition.config = config_;
  definition.chat_template = chat_template_;
}

}  // namespace lockstep::text
