#include "lockstep/tasks/cross_encoder.h"

#include <ATen/ops/softplus.h>

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.h"
#include "lockstep/models/loading.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/tasks/metrics.h"
#include "scorer_config.h"

namespace lockstep {
namespace {

struct PairLosses {
  at::Tensor each;      // [pairs]
  at::Tensor gradient;  // [pairs, labels]: of their sum, by the logits
};

PairLosses pair_losses(PairLoss kind, const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor column = labels.unsqueeze(1);
  if (kind == PairLoss::kCrossEntropy) {
    const at::Tensor gradient = logits.clone();
    return {reference::cross_entropy(gradient, labels.to(at::kLong), logits.size(1),
                                     logits.new_ones({})),
            gradient};
  }
  if (kind == PairLoss::kMse) {
    const at::Tensor error = logits.sub(column);
    return {error.square().squeeze(1), error.mul(2)};
  }
  return {at::softplus(logits).sub(logits.mul(column)).squeeze(1), logits.sigmoid().sub(column)};
}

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

CrossEncoder::CrossEncoder(const Job& job, ModelSource& source, Purpose purpose)
    : model_limit_(std::min(source.architecture.max_length(),
                            source.tokenizer.model_max_length().value_or(INT64_MAX))),
      ranks_groups_(!job.pairs.group_column.empty()) {
  // The tokenizer's limit is a default that the job may raise up to the model's own.
  if (job.text.max_length) model_limit_ = source.architecture.max_length();
  const std::optional<std::int64_t> stored = stored_labels(source);
  labels_ = source.architecture.labels = job.pairs.num_labels.value_or(stored.value_or(1));
  // A classifier that lost its head is a damaged one, which loading reports.
  source.new_head = stored ? *stored != labels_ : !source.was_classifier;
  if (source.new_head && purpose == Purpose::kInference) {
    throw InputError("{} has no trained head for num_labels {}; train it first",
                     source.folder.string(), labels_);
  }
  if (!source.new_head) stored_label_names_ = read_label_names(source.config, labels_);

  const bool was_regression = purpose == Purpose::kInference && is_regression(source.config);
  const PairLoss one_label_loss = was_regression ? PairLoss::kMse : PairLoss::kBce;
  loss_ = job.pairs.loss.value_or(labels_ > 1 ? PairLoss::kCrossEntropy : one_label_loss);
  if ((loss_ == PairLoss::kCrossEntropy) != (labels_ > 1)) {
    throw InputError(
        "loss: cross_entropy needs several labels, and bce and mse need one; num_labels is {}",
        labels_);
  }
  if (ranks_groups_ && labels_ > 1) {
    throw InputError("group_column ranks pairs by one score, but num_labels is {}", labels_);
  }
  sigmoid_ = purpose == Purpose::kTraining ? loss_ == PairLoss::kBce
                                           : scores_with_sigmoid(source, labels_);
}

CorpusOptions CrossEncoder::corpus_options() const {
  return {.model_limit = model_limit_, .num_labels = labels_, .label_names = stored_label_names_};
}

void CrossEncoder::annotate(ModelSource& source, const Corpus& corpus) const {
  write_label_names(source.config, labels_,
                    corpus.label_names.empty() ? stored_label_names_ : corpus.label_names);
  write_scoring(source.config, loss_);
  source.tokenizer.set_model_max_length(corpus.max_length);
}

Batch CrossEncoder::collate(std::span<const KeyedExample> examples, const Model& model) const {
  std::vector<SequenceInput> inputs;
  std::vector<float> labels;
  for (const auto& [example, key] : examples) {
    inputs.push_back({.tokens = example.tokens,
                      .second_type_start = example.second_type_start,
                      .dropout_key = key});
    labels.push_back(example.label);
  }
  Batch batch = pack(inputs, model.architecture, model.device());
  batch.targets = upload(labels, model.device());
  return batch;
}

at::Tensor CrossEncoder::train(const Model& model, Pass& pass,
                               const at::Tensor& gradient_scale) const {
  const at::Tensor logits = model.classifier->forward(model.body.forward(pass), pass);
  const PairLosses losses = pair_losses(loss_, logits, pass.batch->targets);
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
  const at::Tensor losses = pair_losses(loss_, logits, upload(labels, at::kCPU)).each;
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

double CrossEncoder::score(float logit) const {
  return sigmoid_ ? 1 / (1 + std::exp(-static_cast<double>(logit))) : logit;
}

}  // namespace lockstep
