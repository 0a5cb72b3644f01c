#include "scorer_config.h"

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr const char* kLegacyActivationKey = "sbert_ce_default_activation_function";

constexpr const char* kTaskKey = "finetuning_task";
constexpr const char* kTextClassification = "text_classification";

/// Empty when `values` has no text at that path.
std::string text_at(const json& values, const std::string& pointer) {
  const json::json_pointer path(pointer);
  return values.contains(path) && values[path].is_string() ? values[path].get<std::string>() : "";
}

/// Looks where sentence-transformers' versions store it, the newest first.
std::string activation_name(const ModelSource& source) {
  std::string name;
  if (const auto file = source.folder / "config_sentence_transformers.json";
      std::filesystem::exists(file)) {
    name = text_at(ModelConfig::read(file).values(), "/activation_fn");
  }
  if (name.empty()) name = text_at(source.config.values(), "/sentence_transformers/activation_fn");
  if (name.empty())
    name = text_at(source.config.values(), fmt::format("/{}", kLegacyActivationKey));
  return name;
}

}  // namespace

std::string default_label_name(std::int64_t index) { return fmt::format("LABEL_{}", index); }

std::vector<std::string> read_label_names(const ModelConfig& config, std::int64_t labels) {
  std::vector<std::string> names;
  for (std::int64_t i = 0; labels > 1 && i < labels; ++i) {
    names.push_back(text_at(config.values(), fmt::format("/id2label/{}", i)));
    if (names.back().empty() || names.back() == default_label_name(i)) return {};
  }
  return names;
}

void write_label_names(ModelConfig& config, std::int64_t labels,
                       const std::vector<std::string>& names) {
  json& values = config.values();
  values["id2label"] = values["label2id"] = json::object();
  for (std::int64_t i = 0; i < labels; ++i) {
    const std::string name = names.empty() ? default_label_name(i) : names[i];
    values["id2label"][std::to_string(i)] = name;
    values["label2id"][name] = i;
  }
  values.erase("num_labels");
  values.erase("_num_labels");
}

bool is_regression(const ModelConfig& config) {
  return text_at(config.values(), "/problem_type") == "regression";
}

bool scores_with_sigmoid(const ModelSource& source, std::int64_t labels) {
  const std::string name = activation_name(source);
  if (name.empty()) return labels == 1;
  if (name.ends_with(".Sigmoid")) return true;
  if (name.ends_with(".Identity")) return false;
  throw InputError("{}: the activation {} is not supported; Sigmoid and Identity are",
                   source.folder.string(), name);
}

void write_scoring(ModelConfig& config, const PairLossSpec& loss) {
  const char* activation = loss.scores_with_sigmoid ? "torch.nn.modules.activation.Sigmoid"
                                                    : "torch.nn.modules.linear.Identity";
  json& values = config.values();
  values["sentence_transformers"] = {{"activation_fn", activation}};
  values[kLegacyActivationKey] = activation;
  values.erase("problem_type");
  if (is_text_classifier(config)) values.erase(kTaskKey);
  if (loss.is_regression) values["problem_type"] = "regression";
}

bool is_text_classifier(const ModelConfig& config) {
  return text_at(config.values(), fmt::format("/{}", kTaskKey)) == kTextClassification;
}

bool is_multi_label(const ModelConfig& config) {
  return text_at(config.values(), "/problem_type") == "multi_label_classification";
}

void write_text_classification(ModelConfig& config) {
  json& values = config.values();
  values.erase("sentence_transformers");
  values.erase(kLegacyActivationKey);
  values["problem_type"] = "single_label_classification";
  values[kTaskKey] = kTextClassification;
}

}  // namespace lockstep
