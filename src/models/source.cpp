#include "lockstep/models/source.h"

#include <spdlog/spdlog.h>

#include <array>

#include "lockstep/base/files.h"
#include "lockstep/hub/download.h"
#include "lockstep/models/loading.h"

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

/// A revision belongs to the model, not to a config or tokenizer from elsewhere.
std::string revision_of(const std::string& name, const ModelSettings& settings) {
  const bool is_the_model =
      settings.model_name_or_path.empty() || name == settings.model_name_or_path;
  return is_the_model ? settings.model_revision : "main";
}

ModelConfig read_config(const ModelSettings& settings, const fs::path& model_folder,
                        const Environment& environment, const Heartbeat& heartbeat) {
  if (const std::string& name = settings.config_name; !name.empty()) {
    const fs::path place =
        fetch_model({name, revision_of(name, settings), "config_name", true, false, false},
                    environment, heartbeat);
    return ModelConfig::read(fs::is_directory(place) ? place / "config.json" : place);
  }
  if (!model_folder.empty()) return ModelConfig::read(model_folder / "config.json");
  return {{{"model_type", settings.model_type}}, "the job"};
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

/// Makes the config fit the tokenizer, and returns the architecture.
Architecture fit_to_tokenizer(ModelSource& source, const Family& family) {
  ModelConfig& config = source.config;
  const std::int64_t tokens = source.tokenizer.size();
  source.stored_vocabulary = config.integer("vocab_size");
  if (tokens > source.stored_vocabulary) {
    config.values()["vocab_size"] = tokens;
    if (source.weights) {
      spdlog::info(
          "The embeddings grow from {} to {} rows to hold every token; new rows start at their "
          "mean",
          source.stored_vocabulary, tokens);
    }
  }
  // A trained encoder's pad_token_id numbers its positions, so it must stay. A decoder's is saved
  // for other tools, and must not stop that token's embedding from learning here.
  Architecture as_given = family.describe(config);
  if (source.weights && !as_given.decoder) return as_given;
  write_token_ids(config.values(), source.tokenizer);
  return as_given.decoder ? as_given : family.describe(config);
}

bool names_a_classifier(const ModelConfig& config) {
  return config.has("architectures") && config.values()["architectures"].dump().find(
                                            "ForSequenceClassification") != std::string::npos;
}

}  // namespace

Tokenizer open_tokenizer(const ModelSettings& settings, const Environment& environment,
                         const Heartbeat& heartbeat) {
  const auto load = [&](const std::string& name, const std::string& key) {
    return Tokenizer::load(fetch_model({name, revision_of(name, settings), key, false, true, false},
                                       environment, heartbeat));
  };
  const auto open = [&] {
    if (settings.tokenizer_name == "bytes") return Tokenizer::bytes();
    if (!settings.tokenizer_name.empty()) return load(settings.tokenizer_name, "tokenizer_name");

    return load(settings.model_name_or_path, "model_name_or_path");
  };
  Tokenizer tokenizer = open();
  for (const RoleKey& key : kRoles) {
    if (const std::string& token = settings.*key.job_key; !token.empty())
      tokenizer.set_token(key.role, token);
  }
  for (const std::string& token : settings.additional_special_tokens)
    tokenizer.add_special_token(token);
  return tokenizer;
}

ModelSource open_model_source(const ModelSettings& settings, const Environment& environment,
                              const Heartbeat& heartbeat) {
  // The config comes first, so that an unsupported model is refused before its weights download.
  ModelRequest request{.name = settings.model_name_or_path,
                       .revision = settings.model_revision,
                       .config = settings.config_name.empty(),
                       .tokenizer = false,
                       .weights = false};
  const bool pretrained = !request.name.empty();
  fs::path folder =
      pretrained && request.config ? fetch_model(request, environment, heartbeat) : "";
  ModelConfig config = read_config(settings, folder, environment, heartbeat);
  const Family family = find_family(config);
  std::optional<Weights> weights;
  if (pretrained) {
    request.weights = true;
    folder = fetch_model(request, environment, heartbeat);
    weights = Weights::open_folder(folder);
  }
  Tokenizer tokenizer = open_tokenizer(settings, environment, heartbeat);

  if (!pretrained && settings.config_name.empty()) config.values()["vocab_size"] = tokenizer.size();
  config.fill_defaults(family.defaults);
  config.override(settings.config_overrides);
  if (settings.dropout) {
    for (const std::string& key : family.dropout_keys) config.values()[key] = *settings.dropout;
  }

  ModelSource source{folder, std::move(weights), std::move(config), std::move(tokenizer)};
  source.architecture = fit_to_tokenizer(source, family);
  source.was_classifier = pretrained && names_a_classifier(source.config);
  if (source.weights && source.architecture.tied_head && stores_separate_head(source)) {
    spdlog::info("The stored head differs from the embeddings, so the two stay untied");
    source.config.values()["tie_word_embeddings"] = source.architecture.tied_head = false;
  }
  if (const fs::path file = folder / "generation_config.json"; pretrained && fs::exists(file)) {
    source.generation_config = ModelConfig::read(file).values();
    write_token_ids(source.generation_config, source.tokenizer);
  }
  nlohmann::json& values = source.config.values();
  values["architectures"] = {family.class_name};
  // transformers 5 reads the first, and 4 the second.
  values["dtype"] = values["torch_dtype"] = "float32";
  values.erase("_name_or_path");
  return source;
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
