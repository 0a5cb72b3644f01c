#include "lockstep/models/source.h"

#include <spdlog/spdlog.h>

#include <array>

#include "config_fields.h"
#include "lockstep/models/detail/adapter.h"
#include "lockstep/models/detail/outline.h"
#include "lockstep/models/loading.h"
#include "lockstep/text/detail/chat_template.h"
#include "model_folders.h"

namespace lockstep {
namespace {

struct RoleKey {
  TokenRole role;
  const char* config_key;
  std::string ModelSettings::* job_key;
};

constexpr std::array kRoles = {
    RoleKey{TokenRole::kBos, "bos_token_id", &ModelSettings::bos_token},
    RoleKey{TokenRole::kEos, "eos_token_id", &ModelSettings::eos_token},
    RoleKey{TokenRole::kPad, "pad_token_id", &ModelSettings::pad_token},
};

Tokenizer load_tokenizer(const ModelSettings& settings, const ModelFolders& folders) {
  return settings.tokenizer_name == "bytes" ? Tokenizer::bytes()
                                            : Tokenizer::load(folders.tokenizer());
}

/// Takes the template's special tokens along, where it comes with a tokenizer. Returns the new
/// ones.
std::set<TokenId> adopt_chat_template(Tokenizer& tokenizer, const fs::path& place) {
  const std::map<std::string, std::string> templates = read_chat_templates(place);
  if (templates.empty()) throw InputError("chat_template: {} has none", place.string());
  tokenizer.set_chat_templates(templates);
  std::set<TokenId> added;
  if (!fs::exists(place / "tokenizer.json")) return added;
  const std::int64_t known = tokenizer.size();
  const Tokenizer donor = Tokenizer::load(place);
  for (const auto& [name, source] : templates) {
    for (const AddedTokenInfo& token : donor.added_tokens_in(source)) {
      if (!token.special) continue;
      if (const TokenId id = tokenizer.add_special_token(std::string(token.content)); id >= known)
        added.insert(id);
    }
  }
  return added;
}

/// Returns the tokens that are new, or new in their role.
std::set<TokenId> add_job_tokens(Tokenizer& tokenizer, const ModelSettings& settings) {
  const std::int64_t known = tokenizer.size();
  std::set<TokenId> added;
  for (const RoleKey& key : kRoles) {
    const std::string& token = settings.*key.job_key;
    if (token.empty()) continue;
    const std::optional<TokenId> before = tokenizer.token(key.role);
    const TokenId id = tokenizer.set_token(key.role, token);
    if (id != before && key.role != TokenRole::kPad) added.insert(id);
  }
  for (const std::string& token : settings.additional_special_tokens) {
    if (const TokenId id = tokenizer.add_special_token(token); id >= known) added.insert(id);
  }
  if (!settings.bos_token.empty()) tokenizer.start_with_bos();
  return added;
}

void write_token_ids(nlohmann::json& config, const Tokenizer& tokenizer) {
  for (const RoleKey& key : kRoles) {
    const auto id = tokenizer.token(key.role);
    if (!id) continue;
    // A chat model lists several end tokens.
    nlohmann::json& value = config[key.config_key];
    if (!value.is_array()) {
      value = *id;
    } else if (std::find(value.begin(), value.end(), *id) == value.end()) {
      value.push_back(*id);
    }
  }
}

bool names_a_classifier(const ModelConfig& config) {
  return config.has("architectures") && config.values()["architectures"].dump().find(
                                            "ForSequenceClassification") != std::string::npos;
}

/// The rows that the weights have for tokens.
std::int64_t token_rows_of(const ModelSource& source, const Architecture& model) {
  const TensorInfo* table =
      source.adapter ? source.adapter->find(model.token_table_module() + ".weight") : nullptr;
  return table != nullptr && table->shape.size() == 2 ? table->shape[0] : source.stored_vocabulary;
}

/// Makes the config fit the tokenizer, and returns the architecture.
Architecture fit_to_tokenizer(ModelSource& source, const Family& family) {
  ModelConfig& config = source.config;
  const std::int64_t tokens = source.tokenizer.size();
  source.stored_vocabulary = config.integer("vocab_size");
  const std::int64_t rows = token_rows_of(source, family.describe(config));
  config.values()["vocab_size"] = std::max(rows, tokens);
  if (rows > std::max(tokens, source.stored_vocabulary)) {
    spdlog::warn(
        "the adapter has rows for {} tokens, and the tokenizer has {}. If it was trained with "
        "added tokens, give that tokenizer as tokenizer_name",
        rows, tokens);
  }
  if (tokens > rows && source.weights) {
    spdlog::info(
        "The embeddings grow from {} to {} rows to hold every token; new rows start at their mean",
        rows, tokens);
    // No example holds a token that only pads.
    for (auto id = static_cast<TokenId>(rows); id < tokens; ++id) {
      if (id != source.tokenizer.token(TokenRole::kPad)) source.new_tokens.insert(id);
    }
  }
  // A pretrained encoder derives position ids from pad_token_id, so that key must not change. A
  // decoder's becomes the tokenizer's, which must not freeze that token's embedding.
  Architecture as_given = family.describe(config);
  if (as_given.decoder && names_a_classifier(config) && config.has("pad_token_id"))
    as_given.skipped_by_pooling = config.integer("pad_token_id", -1);
  if (source.weights && !as_given.decoder) return as_given;
  write_token_ids(config.values(), source.tokenizer);
  return as_given.decoder ? as_given : family.describe(config);
}

void untie_if_needed(ModelSource& source) {
  if (!source.weights || !source.architecture.tied_head) return;
  if (!stores_separate_head(source) &&
      !(source.adapter && source.adapter->unties(source.architecture)))
    return;
  spdlog::info("The stored head differs from the embeddings, so the two stay untied");
  source.config.values()["tie_word_embeddings"] = source.architecture.tied_head = false;
}

/// An adapter's classifier has labels and an activation that its base knows nothing of.
void copy_head_fields(const ModelConfig& from, ModelConfig& to) {
  for (const char* key : {"id2label", "label2id", "problem_type", "finetuning_task",
                          "sentence_transformers", "sbert_ce_default_activation_function"}) {
    to.values().erase(key);
    if (from.has(key)) to.values()[key] = from.values()[key];
  }
}

void read_generation_config(ModelSource& source, const fs::path& file, bool own_tokenizer) {
  source.generation_config = ModelConfig::read(file).values();
  // The model may still end a text with its old token, unless that id has another meaning now.
  const nlohmann::json old = source.generation_config.value("eos_token_id", nlohmann::json());
  const Tokenizer& tokenizer = source.tokenizer;
  const std::optional<TokenId> eos = tokenizer.token(TokenRole::kEos);
  if (eos && old.is_number_unsigned() && old != *eos && old < tokenizer.size() &&
      (own_tokenizer ||
       tokenizer.added_token(old.get<TokenId>()).value_or(AddedTokenInfo{}).special)) {
    source.generation_config["eos_token_id"] = nlohmann::json::array({old});
  }
  write_token_ids(source.generation_config, tokenizer);
}

/// Reads the files that describe a pretrained model's use. An adapter's come before its base's.
void read_usage_files(ModelSource& source, const fs::path& beside_adapter, bool own_tokenizer) {
  for (const fs::path& folder : {beside_adapter, source.folder}) {
    const fs::path file = folder / "generation_config.json";
    if (!folder.empty() && source.generation_config.is_null() && fs::exists(file))
      read_generation_config(source, file, own_tokenizer);
  }
  if (beside_adapter.empty()) {
    if (source.adapter && source.config.values().value("id2label", nlohmann::json()).size() > 1)
      spdlog::warn("The adapter has no config.json beside it, so any class names are its base's");
    return;
  }
  source.folder = beside_adapter;
  copy_head_fields(ModelConfig::read(beside_adapter / "config.json"), source.config);
}

ModelSource open_source(const ModelSettings& settings, const DataSettings& data,
                        const ModelFolders& folders, bool with_weights) {
  // The config comes first, so that an unsupported model is refused before its weights download.
  ModelConfig config = folders.config();
  const Family family = find_family(config);
  const bool pretrained = !settings.model_name_or_path.empty();
  const bool reads_weights = pretrained && with_weights;
  const fs::path folder = reads_weights ? folders.weights() : "";
  ModelSource source{
      .folder = folder,
      .weights = reads_weights ? std::optional(Weights::open_folder(folder)) : std::nullopt,
      .config = std::move(config),
      .tokenizer = load_tokenizer(settings, folders),
      .adapter = folders.adapter(),
      .rules = data.rules};
  if (!family.spare_token.empty() && source.config.has("vocab_size") &&
      source.tokenizer.size() == source.config.integer("vocab_size") + 1)
    source.tokenizer.remove_last_token(std::string(family.spare_token));
  source.new_tokens = add_job_tokens(source.tokenizer, settings);
  if (!settings.chat_template.empty())
    source.new_tokens.merge(adopt_chat_template(source.tokenizer, folders.chat_template()));
  if (data.rules != DataRules::kVersion1)
    source.tokenizer.fit_to_model_type(source.config.text("model_type"));

  nlohmann::json& values = source.config.values();
  if (!pretrained && settings.config_name.empty()) values["vocab_size"] = source.tokenizer.size();
  source.config.fill_defaults(family.defaults);
  source.config.override(settings.config_overrides);
  if (settings.dropout) {
    for (const std::string& key : family.dropout_keys) values[key] = *settings.dropout;
  }
  source.architecture = fit_to_tokenizer(source, family);
  if (data.rules == DataRules::kVersion1) {
    values.erase("is_causal");  // The run has not followed it.
  } else {
    check_common_fields(source.config, source.architecture, settings.trust_remote_code);
  }
  source.was_classifier = pretrained && names_a_classifier(source.config);
  untie_if_needed(source);
  if (source.adapter) {
    source.architecture.lora = source.adapter->describe(source.architecture);
    source.architecture.lora->trained_modules->clear();  // Until `apply_lora` prepares training.
  }
  read_usage_files(source, folders.beside_adapter(), settings.tokenizer_name.empty());

  values["architectures"] = {family.class_name};
  drop_file_references(source.config);
  return source;
}

}  // namespace

Tokenizer open_tokenizer(const ModelSettings& settings, const DataSettings& data,
                         const Environment& environment, const Heartbeat& heartbeat) {
  Tokenizer tokenizer = load_tokenizer(settings, {settings, data, environment, heartbeat});
  add_job_tokens(tokenizer, settings);
  return tokenizer;
}

Tokenizer open_tokenizer(const ModelSettings& settings, const Environment& environment,
                         const Heartbeat& heartbeat) {
  return open_tokenizer(settings, {}, environment, heartbeat);
}

ModelSource open_model_source(const ModelSettings& settings, const DataSettings& data,
                              const Environment& environment, const Heartbeat& heartbeat) {
  ModelSource source =
      open_source(settings, data, {settings, data, environment, heartbeat}, /*with_weights=*/true);
  // transformers 5 reads the first, and 4 the second.
  source.config.values()["dtype"] = source.config.values()["torch_dtype"] = "float32";
  return source;
}

OutlinedSource outline_model_source(const ModelSettings& settings, const DataSettings& data,
                                    const Environment& environment, const Heartbeat& heartbeat) {
  ModelSettings used = settings;
  const ModelFolders folders(used, data, environment, heartbeat);
  const bool has_tokenizer = folders.has_tokenizer();
  if (!has_tokenizer) used.tokenizer_name = "bytes";
  return {open_source(used, data, folders, /*with_weights=*/false), has_tokenizer};
}

ModelSource open_model_source(const ModelSettings& settings, const Environment& environment,
                              const Heartbeat& heartbeat) {
  return open_model_source(settings, {}, environment, heartbeat);
}

std::set<TokenId> ModelSource::end_tokens() const {
  std::set<TokenId> ids;
  if (const auto id = tokenizer.token(TokenRole::kEos)) ids.insert(*id);
  const nlohmann::json& settings =
      generation_config.is_null() ? config.values() : generation_config;
  for (const nlohmann::json& id : settings.value("eos_token_id", nlohmann::json())) {
    if (id.is_number_integer()) ids.insert(id.get<TokenId>());
  }
  return ids;
}

std::map<std::string, std::string> ModelSource::files() const {
  std::map<std::string, std::string> result = tokenizer.files();
  result["config.json"] = config.values().dump(2) + "\n";
  if (!generation_config.is_null())
    result["generation_config.json"] = generation_config.dump(2) + "\n";
  return result;
}

}  // namespace lockstep
