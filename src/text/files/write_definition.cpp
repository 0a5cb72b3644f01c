#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "definition.h"

namespace lockstep::text {
namespace {

using Json = nlohmann::json;

std::string json_string(const std::string& token) { return Json(token).dump(); }

/// The elements of a JSON list or object, one to a line.
class Lines {
 public:
  void add(const std::string& element) {
    text_.append(text_.empty() ? "\n" : ",\n").append(element);
  }
  [[nodiscard]] std::string as_list() const { return "[" + text_ + "\n]"; }
  [[nodiscard]] std::string as_object() const { return "{" + text_ + "\n}"; }

 private:
  std::string text_;
};

std::string vocab_json(const ModelData& model) {
  const Vocabulary& vocabulary = model.vocabulary;
  const bool scored = model.kind == ModelKind::kUnigram;
  Lines lines;
  for (TokenId id = 0; id < vocabulary.end(); ++id) {
    const std::string token = json_string(vocabulary.token(id));
    if (scored) {
      // Print the shortest round-trip form: the score that `tokenizers` parses depends on the
      // digits.
      lines.add(fmt::format("[{}, {}]", token, model.scores[id]));
    } else if (vocabulary.has(id)) {
      lines.add(fmt::format("{}: {}", token, id));
    }
  }
  return scored ? lines.as_list() : lines.as_object();
}

// "a b" is what every version of `tokenizers` reads, but it cannot represent a token that contains
// a space.
std::string merges_json(const ModelData& model) {
  const auto token = [&](TokenId id) -> const std::string& { return model.vocabulary.token(id); };
  const bool as_pairs = std::ranges::any_of(model.merges, [&](const Merge& merge) {
    return token(merge.merged).find(' ') != std::string::npos;
  });
  Lines lines;
  for (const Merge& merge : model.merges) {
    lines.add(as_pairs ? Json::array({token(merge.left), token(merge.right)}).dump()
                       : json_string(token(merge.left) + " " + token(merge.right)));
  }
  return lines.as_list();
}

std::string model_json(const ModelData& model) {
  Lines lines;
  for (const std::string& key : model.settings.keys()) {
    lines.add(json_string(key) + ": " + model.settings[key].dump());
  }
  lines.add("\"vocab\": " + vocab_json(model));
  if (model.kind == ModelKind::kBpe) lines.add("\"merges\": " + merges_json(model));
  return lines.as_object();
}

Json added_token_json(const AddedToken& token) {
  return {{"content", token.content},       {"single_word", token.single_word},
          {"lstrip", token.lstrip},         {"rstrip", token.rstrip},
          {"normalized", token.normalized}, {"special", token.special}};
}

std::string tokenizer_json(const Definition& definition) {
  Lines added;
  for (const auto& [id, token] : definition.added_tokens.by_id()) {
    Json entry = added_token_json(token);
    entry["id"] = id;
    added.add(entry.dump());
  }
  Lines lines;
  lines.add(R"("version": "1.0", "truncation": null, "padding": null)");
  lines.add("\"added_tokens\": " + added.as_list());
  lines.add("\"normalizer\": " + definition.normalizer.dump());
  lines.add("\"pre_tokenizer\": " + definition.pre_tokenizer.dump());
  lines.add("\"post_processor\": " + definition.post_processor.dump());
  lines.add("\"decoder\": " + definition.decoder.dump());
  lines.add("\"model\": " + model_json(definition.model));
  return lines.as_object() + "\n";
}

Json special_tokens_json(const Definition& definition) {
  Json tokens = Json::object();
  for (const auto& [key, content] : definition.named_tokens) tokens[key] = content;
  const Json named = tokens;
  for (const auto& [id, token] : definition.added_tokens.by_id()) {
    if (token.special && std::find(named.begin(), named.end(), token.content) == named.end()) {
      tokens["additional_special_tokens"].push_back(token.content);
    }
  }
  return tokens;
}

/// transformers follows the post-processor, but converters such as llama.cpp's read these keys.
void write_template_flags(Json& config, const Definition& definition) {
  const TemplateTokens tokens = template_tokens_of(definition);
  const auto is_only = [&](const std::vector<TokenId>& ids, const std::string& key) {
    return ids.empty() || (ids.size() == 1 && ids[0] == definition.named_token(key));
  };
  if (tokens.cls_style || !is_only(tokens.before, "bos_token") ||
      !is_only(tokens.after, "eos_token")) {
    return;
  }
  config["add_bos_token"] = !tokens.before.empty();
  config["add_eos_token"] = !tokens.after.empty();
}

Json config_json(const Definition& definition) {
  Json config = special_tokens_json(definition);
  // A model-specific class would rebuild the pipeline from its defaults; this one loads
  // tokenizer.json.
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config["model_input_names"] = definition.passes_type_ids
                                    ? Json::array({"input_ids", "token_type_ids", "attention_mask"})
                                    : Json::array({"input_ids", "attention_mask"});
  write_template_flags(config, definition);
  // A converter that reads the SentencePiece model looks here for the tokens that it lacks.
  if (!definition.sentencepiece_files.empty()) {
    for (const auto& [id, token] : definition.added_tokens.by_id()) {
      config["added_tokens_decoder"][std::to_string(id)] = added_token_json(token);
    }
  }
  if (definition.model_max_length) config["model_max_length"] = *definition.model_max_length;
  // transformers 5 always uses Qwen2Tokenizer for Qwen2, which would fill in defaults for these.
  for (const char* key : {"pad_token", "unk_token"}) config.emplace(key, nullptr);
  // transformers 4 and Qwen2Tokenizer overwrite the pre-tokenizer's setting with this one.
  for (const Spec& step : definition.pre_tokenizer.steps("pretokenizers")) {
    if (step["add_prefix_space"].flag_or(false)) config["add_prefix_space"] = true;
  }
  if (!definition.chat_template.is_null())
    config["chat_template"] = definition.chat_template.json();
  for (const char* key : {"clean_up_tokenization_spaces", "padding_side"}) {
    if (definition.config.has(key)) config[key] = definition.config[key].json();
  }
  return config;
}

}  // namespace

std::map<std::string, std::string> write_definition(const Definition& definition) {
  std::map<std::string, std::string> files = definition.sentencepiece_files;
  files["tokenizer.json"] = tokenizer_json(definition);
  files["tokenizer_config.json"] = config_json(definition).dump(2) + "\n";
  files["special_tokens_map.json"] = special_tokens_json(definition).dump(2) + "\n";
  return files;
}

}  // namespace lockstep::text
