#include "lockstep/tasks/cross_encoder.h"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/models/loading.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/tasks/detail/collate.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/tasks/metrics.h"
#include "pair_losses.h"
#include "scorer_config.h"

namespace lockstep {
namespace {

void add_class_metrics(Metrics& metrics, const at::Tensor& logits,
                       const std::vector<float>& labels) {
  const at::Tensor best = logits.argmax(1).to(at::kInt);
  const std::span predicted(best.const_data_ptr<int>(), labels.size());
  const std::vector<int> actual(labels.begin(), labels.end());
  metrics["accuracy"] = accuracy(predicted, actual);
  metrics["macro_f1"] = macro_f1(predicted, actual);
}

void add_ranking_metrics(Metrics& metrics, const Dataset& dataset, std::span<const float> logits) {
  // Logits rank as their scores do, but do not tie where a sigmoid saturates.
  std::vector<Candidate> candidates;
  for (std::int64_t i = 0; i < dataset.size(); ++i) {
    const Example example = dataset.at(i);
    candidates.push_back({example.group, logits[i], example.label});
  }
  const RankingMetrics ranking = ranking_metrics(candidates);
  metrics.insert({{"mrr@10", ranking.mrr_at_10},
                  {"ndcg@10", ranking.ndcg_at_10},
                  {"map", ranking.map},
                  {"recall@1", ranking.recall_at_1},
                  {"recall@5", ranking.recall_at_5},
                  {"recall@10", ranking.recall_at_10}});
}

}  // namespace

TaskEntry cross_encoder_task() {
  return {
      .rules = rules_of(TaskKind::kCrossEncoder),
      .head = HeadKind::kClassifier,
      .layout =
          [](const Job& job) { return data::labelled_pair_layout(job.pairs, job.text.max_length); },
      .scoring_layout =
          [](const Job& job) {
            return data::unlabelled_pair_layout(job.pairs, job.text.max_length);
          },
      .make = [](const Job& job, ModelSource& source, Purpose purpose) -> std::unique_ptr<Task> {
        return std::make_unique<CrossEncoder>(job, source, purpose);
      },
      .scores_training_data = true};
}

CrossEncoder::CrossEncoder(const PairSettings& settings, std::optional<std::int64_t> max_length,
                           ModelSource& source, Purpose purpose)
    : model_limit_(std::min(source.architecture.max_length(),
                            source.tokenizer.model_max_length().value_or(INT64_MAX))),
      ranks_groups_(!settings.group_column.empty()) {
  // The tokenizer's limit is a default that the job may raise up to the model's own.
  if (max_length) model_limit_ = source.architecture.max_length();
  const std::optional<std::int64_t> stored = stored_labels(source);
  labels_ = source.architecture.labels = settings.num_labels.value_or(stored.value_or(1));
  // A classifier whose head is missing is corrupt. It gets no new one, so that loading reports it.
  source.new_head = stored ? *stored != labels_ : !source.was_classifier;
  if (source.new_head && purpose == Purpose::kInference) {
    throw InputError("{} has no trained head for num_labels {}; train it first",
                     source.folder.string(), labels_);
  }
  if (!source.new_head) stored_label_names_ = read_label_names(source.config, labels_);

  const bool was_regression = purpose == Purpose::kInference && is_regression(source.config);
  const PairLoss one_label_loss = was_regression ? PairLoss::kMse : PairLoss::kBce;
  loss_ = settings.loss.value_or(labels_ > 1 ? PairLoss::kCrossEntropy : one_label_loss);
  if (spec_of(loss_).needs_classes != (labels_ > 1)) {
    throw InputError("loss: this loss needs {}, but num_labels is {}",
                     labels_ > 1 ? "one label" : "several labels", labels_);
  }
  if (ranks_groups_ && labels_ > 1) {
    throw InputError("group_column ranks pairs by one score, but num_labels is {}", labels_);
  }
  sigmoid_ = purpose == Purpose::kTraining ? spec_of(loss_).scores_with_sigmoid
                                           : scores_with_sigmoid(source, labels_);
}

CorpusOptions CrossEncoder::corpus_options() const {
  return {.model_limit = model_limit_, .num_labels = labels_, .label_names = stored_label_names_};
}

void CrossEncoder::annotate(ModelSource& source, const Corpus& corpus) const {
  write_label_names(source.config, labels_,
                    corpus.label_names.empty() ? stored_label_names_ : corpus.label_names);
  write_scoring(source.config, spec_of(loss_));
  source.tokenizer.set_model_max_length(corpus.max_length);
}

Batch CrossEncoder::collate(std::span<const KeyedExample> examples, const Model& model) const {
  return collate_labels(examples, model);
}

at::Tensor CrossEncoder::train(const Model& model, Pass& pass,
                               const at::Tensor& gradient_scale) const {
  const at::Tensor logits = model.classifier->forward(model.body.forward(pass), pass);
  const PairLosses losses = spec_of(loss_).compute(logits, pass.batch->targets);
  model.body.backward(model.classifier->backward(losses.gradient.mul(gradient_scale), pass), pass);
  return losses.each.sum();
}

at::Tensor CrossEncoder::predict(const Model& model, Pass& pass) const {
  return model.classifier->forward(model.body.forward(pass), pass).view(-1);
}

Metrics CrossEncoder::metrics(const Dataset& dataset, std::span<const float> predictions) const {
  std::vector<float> labels(dataset.size());
  for (std::int64_t i = 0; i < dataset.size(); ++i) labels[i] = dataset.at(i).label;
  const at::Tensor logits =
      upload_bytes(std::as_bytes(predictions), at::kFloat, at::kCPU).view({-1, labels_});
  const at::Tensor losses = spec_of(loss_).compute(logits, upload(labels, at::kCPU)).each;
  Metrics metrics{{"loss", losses.mean(at::kDouble).item<double>()}};
  if (labels_ > 1) {
    add_class_metrics(metrics, logits, labels);
    return metrics;
  }
  const std::vector<double> expected(labels.begin(), labels.end());
  std::vector<double> scores(predictions.size());
  std::ranges::transform(predictions, scores.begin(), [this](float logit) { return score(logit); });
  metrics["pearson"] = pearson(scores, expected);
  metrics["spearman"] = spearman(scores, expected);
  if (ranks_groups_) add_ranking_metrics(metrics, dataset, predictions);
  return metrics;
}

std::vector<std::string> CrossEncoder::metric_names() const {
  if (labels_ > 1) return {"loss", "accuracy", "macro_f1"};
  if (!ranks_groups_) return {"spearman", "pearson", "loss"};
  return {"spearman", "pearson",  "loss",     "mrr@10",   "ndcg@10",
          "map",      "recall@1", "recall@5", "recall@10"};
}

std::string CrossEncoder::score_line(std::span<const float> logits) const {
  if (logits.size() == 1) return nlohmann::json{{"score", score(logits[0])}}.dump();
  nlohmann::ordered_json line;
  for (const float logit : logits) line["score"].push_back(score(logit));
  const auto best = std::ranges::max_element(logits) - logits.begin();
  line["label"] = stored_label_names_.empty() ? nlohmann::ordered_json(best)
                                              : nlohmann::ordered_json(stored_label_names_[best]);
  return line.dump();
}

double CrossEncoder::score(float logit) const {
  return sigmoid_ ? 1 / (1 + std::exp(-static_cast<double>(logit))) : logit;
}

}  // namespace lockstep
