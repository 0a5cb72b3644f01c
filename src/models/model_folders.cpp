#include "model_folders.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/hub/detail/weight_files.h"
#include "lockstep/models/detail/adapter.h"

namespace lockstep {
namespace {

template <class Names = std::initializer_list<std::string_view>>
bool holds_any(const fs::path& folder, const Names& names) {
  return std::ranges::any_of(names,
                             [&](std::string_view name) { return fs::exists(folder / name); });
}

bool holds_tokenizer(const fs::path& folder) {
  return !folder.empty() && holds_any(folder, {"tokenizer.json", "vocab.json", "vocab.txt"});
}

}  // namespace

ModelFolders::ModelFolders(const ModelSettings& settings, const DataSettings& data,
                           const Environment& environment, Heartbeat heartbeat)
    : settings_(&settings),
      cache_dir_(data.cache_dir),
      environment_(&environment),
      heartbeat_(std::move(heartbeat)),
      model_(named(settings.model_name_or_path, "model_name_or_path")),
      base_(model_) {
  // Version 1 took no notice of adapters.
  if (model_.name.empty() || data.rules == DataRules::kVersion1) return;
  model_folder_ = fetch(model_, Part::kNone);
  // A run that did not merge its adapter has it in a folder of its own.
  if (fs::exists(model_folder_ / "adapter/adapter_config.json") &&
      !holds_any(model_folder_, kWeightFiles)) {
    model_folder_ /= "adapter";
    model_.name = model_folder_.string();
  }
  adapter_config_ = StoredAdapter::read_config(model_folder_);
  if (adapter_config_) follow_adapter();
}

void ModelFolders::follow_adapter() {
  // As in transformers, a local folder's own weights take the base's place.
  if (fs::is_directory(model_.name) && holds_any(model_folder_, kWeightFiles)) {
    spdlog::info(
        "{} holds a model and a PEFT adapter, which is applied to it. If the model includes it "
        "already, remove adapter_config.json",
        model_.name);
    return;
  }
  base_.name = adapter_config_->text("base_model_name_or_path");
  if (base_.name.empty())
    adapter_config_->refuse("base_model_name_or_path", "a folder or a Hub name");
  base_.revision = adapter_config_->has("revision") ? adapter_config_->text("revision") : "main";
  base_.key = adapter_config_->source() + ": base_model_name_or_path";
  spdlog::info("{} is a PEFT adapter for {}", model_.name, base_.name);
}

ModelRequest ModelFolders::named(const std::string& name, const std::string& key) const {
  // A revision belongs to the model, not to a config or tokenizer from elsewhere.
  const std::string& model = settings_->model_name_or_path;
  return {.name = name,
          .revision = model.empty() || name == model ? settings_->model_revision : "main",
          .key = key,
          .token = settings_->token,
          .cache_dir = cache_dir_};
}

fs::path ModelFolders::fetch(ModelRequest request, Part part) const {
  request.config =
      part == Part::kConfig || (part == Part::kWeights && settings_->config_name.empty());
  request.tokenizer = part == Part::kTokenizer;
  request.weights = part == Part::kWeights;
  return fetch_model(request, *environment_, heartbeat_);
}

ModelConfig ModelFolders::config() const {
  if (!settings_->config_name.empty()) {
    const fs::path place = fetch(named(settings_->config_name, "config_name"), Part::kConfig);
    return ModelConfig::read(fs::is_directory(place) ? place / "config.json" : place);
  }
  if (base_.name.empty()) return {{{"model_type", settings_->model_type}}, "the job"};
  return ModelConfig::read(fetch(base_, Part::kConfig) / "config.json");
}

fs::path ModelFolders::weights() const { return fetch(base_, Part::kWeights); }

fs::path ModelFolders::tokenizer() const {
  if (!settings_->tokenizer_name.empty())
    return fetch(named(settings_->tokenizer_name, "tokenizer_name"), Part::kTokenizer);
  if (adapter_config_) {
    for (const fs::path& folder : {fetch(model_, Part::kTokenizer), beside_adapter()}) {
      if (holds_tokenizer(folder)) return folder;
    }
  }
  return fetch(base_, Part::kTokenizer);
}

fs::path ModelFolders::chat_template() const {
  const std::string& name = settings_->chat_template;
  if (name.find("{%") != std::string::npos || name.find("{{") != std::string::npos)
    throw InputError("chat_template: save the template in a file, and give its path");
  if (fs::exists(name)) return name;
  if (name.ends_with(".jinja")) throw InputError("chat_template: there is no file {}", name);
  return fetch(named(name, "chat_template"), Part::kTokenizer);
}

bool ModelFolders::has_tokenizer() const {
  if (!settings_->tokenizer_name.empty()) return true;
  return !base_.name.empty() && holds_tokenizer(tokenizer());
}

std::shared_ptr<const StoredAdapter> ModelFolders::adapter() const {
  if (!adapter_config_) return nullptr;
  return std::make_shared<StoredAdapter>(fetch(model_, Part::kWeights), *adapter_config_);
}

fs::path ModelFolders::beside_adapter() const {
  if (!adapter_config_) return {};
  if (fs::exists(model_folder_ / "config.json")) return model_folder_;
  // A run of ours keeps the labels and the end tokens with its merged model.
  const fs::path folder = fs::canonical(model_folder_);
  const fs::path parent = folder.parent_path();
  const bool ours =
      folder.filename() == "adapter" && holds_any(parent, {"run.json", "checkpoint.json"});
  return ours && fs::exists(parent / "config.json") ? parent : fs::path();
}

}  // namespace lockstep
