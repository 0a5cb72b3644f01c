// One class for each text, as transformers' `text-classification` pipeline gives it.

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "classifier_parts.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/found_layout.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/models/loading.h"
#include "lockstep/tasks/detail/collate.h"
#include "lockstep/tasks/detail/registry.h"
#include "scorer_config.h"

namespace lockstep {
namespace {

/// Those of the stored head. Empty if it has fewer than two.
std::vector<std::string> stored_classes(const ModelSource& source) {
  const std::int64_t labels = stored_labels(source).value_or(0);
  std::vector<std::string> names = read_label_names(source.config, labels);
  while (labels > 1 && std::ssize(names) < labels)
    names.push_back(default_label_name(std::ssize(names)));
  return names;
}

class TextClassification final : public Task {
 public:
  TextClassification(const Job& job, ModelSource& source, Purpose purpose)
      : classes_(stored_classes(source)),
        options_{.model_limit = classifier_length_limit(source, job.text.max_length),
                 .num_labels = job.pairs.num_labels.value_or(0),
                 .label_names = classes_},
        purpose_(purpose),
        multi_label_(is_multi_label(source.config)) {
    if (options_.num_labels == 1)
      throw InputError("num_labels: text_classification needs two classes or more; remove the key");
    if (purpose == Purpose::kInference && classes_.empty()) {
      throw InputError("{} has no trained head for two classes or more; train it first",
                       source.folder.string());
    }
    // Until the data is read.
    size_head(source,
              job.pairs.num_labels.value_or(std::max<std::int64_t>(2, std::ssize(classes_))),
              purpose);
  }

  [[nodiscard]] CorpusOptions corpus_options() const override { return options_; }

  void fit_to_data(ModelSource& source, const Corpus& corpus) override {
    if (classes_.size() == corpus.label_names.size() && classes_ != corpus.label_names) {
      const std::string cause =
          fmt::format("the model's head is for the classes {}, and train_file has {}", classes_,
                      corpus.label_names);
      if (purpose_ == Purpose::kInference) throw InputError("{}; train it first", cause);
      spdlog::warn("{}. Training starts from that head, so the base model's scores say little",
                   cause);
    }
    classes_ = corpus.label_names;
    size_head(source, std::ssize(classes_), purpose_);
  }

  void annotate(ModelSource& source, const Corpus& corpus) const override {
    write_label_names(source.config, std::ssize(classes_), classes_);
    write_text_classification(source.config);
    source.tokenizer.set_model_max_length(corpus.max_length);
  }

  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override {
    return collate_labels(examples, model);
  }

  at::Tensor train(const Model& model, Pass& pass,
                   const at::Tensor& gradient_scale) const override {
    const PairLosses losses = spec_of(PairLoss::kCrossEntropy)
                                  .compute(classifier_logits(model, pass), pass.batch->targets);
    classifier_backward(model, pass, losses.gradient.mul(gradient_scale));
    return losses.each.sum();
  }

  at::Tensor predict(const Model& model, Pass& pass) const override {
    return classifier_logits(model, pass).view(-1);
  }

  [[nodiscard]] Metrics metrics(const Dataset& dataset,
                                std::span<const float> logits) const override {
    return class_metrics(dataset, logits);
  }

  [[nodiscard]] std::vector<std::string> metric_names() const override {
    return {"accuracy", "macro_f1", "loss"};
  }

  [[nodiscard]] std::optional<Confusion> confusion(const Dataset& dataset,
                                                   std::span<const float> logits) const override {
    return class_confusion(dataset, logits, classes_);
  }

  [[nodiscard]] std::string describe_loss() const override {
    return fmt::format("cross_entropy over {} classes", classes_.size());
  }

  [[nodiscard]] std::string score_line(std::span<const float> logits) const override {
    const at::Tensor row = logits_of(logits, std::ssize(logits)).to(at::kDouble);
    const at::Tensor all = multi_label_ ? row.sigmoid() : row.softmax(1);
    const std::span probabilities(all.const_data_ptr<double>(), logits.size());
    const auto best = std::ranges::max_element(logits) - logits.begin();
    nlohmann::ordered_json line = {{"label", classes_[best]}, {"score", probabilities[best]}};
    for (std::size_t i = 0; i < classes_.size(); ++i)
      line["probabilities"][classes_[i]] = probabilities[i];
    return line.dump();
  }

 private:
  std::vector<std::string> classes_;
  CorpusOptions options_;
  Purpose purpose_;
  /// Such a model, trained elsewhere, gives each class a probability of its own.
  bool multi_label_;
};

bool classifies_single_texts(const Job& job, const ModelSource& source) {
  if (!job.pairs.pair_columns.empty()) return false;
  if (!job.text.text_column.empty() || is_text_classifier(source.config)) return true;
  // Another tool's config does not say what its classifier reads. The head has not been chosen
  // yet, so the config has to tell that it has classes.
  return source.config.values().value("id2label", nlohmann::json()).size() != 1 &&
         data::holds_single_texts(job);
}

}  // namespace

TaskEntry text_classification_task() {
  return {
      .rules = {.name = "text_classification",
                .keys = {"text_column", "label_column", "num_labels"},
                .metrics = {kLossMetric, {"accuracy"}, {"macro_f1"}},
                .commands = {Command::kScore}},
      .head = HeadKind::kClassifier,
      .layout =
          [](const Job& job) {
            return data::single_text_layout(job.text, job.pairs.label_column, /*labelled=*/true);
          },
      .scoring_layout =
          [](const Job& job) {
            return data::single_text_layout(job.text, job.pairs.label_column, /*labelled=*/false);
          },
      .make = [](const Job& job, ModelSource& source, Purpose purpose) -> std::unique_ptr<Task> {
        return std::make_unique<TextClassification>(job, source, purpose);
      },
      .scores_training_data = true,
      .scores_base_model = true,
      .is_meant = classifies_single_texts,
      .pipeline_tag = "text-classification"};
}

}  // namespace lockstep
