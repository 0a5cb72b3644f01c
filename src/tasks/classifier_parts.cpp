#include "classifier_parts.h"

#include "lockstep/base/error.h"
#include "lockstep/models/loading.h"
#include "lockstep/ops/transfer.h"
#include "pair_losses.h"

namespace lockstep {
namespace {

std::vector<int> predicted_classes(const Dataset& dataset, std::span<const float> logits) {
  const at::Tensor best =
      logits_of(logits, std::ssize(logits) / dataset.size()).argmax(1).to(at::kInt);
  return {best.const_data_ptr<int>(), best.const_data_ptr<int>() + best.numel()};
}

}  // namespace

std::int64_t classifier_length_limit(const ModelSource& source,
                                     std::optional<std::int64_t> max_length) {
  const std::int64_t own = source.architecture.max_length();
  return max_length ? own : std::min(own, source.tokenizer.model_max_length().value_or(own));
}

void size_head(ModelSource& source, std::int64_t labels, Purpose purpose) {
  const std::optional<std::int64_t> stored = stored_labels(source);
  source.architecture.labels = labels;
  // A classifier whose head is missing is corrupt. It gets no new one, so that loading reports it.
  source.new_head = stored ? *stored != labels : !source.was_classifier;
  if (source.new_head && purpose == Purpose::kInference) {
    throw InputError("{} has no trained head for num_labels {}; train it first",
                     source.folder.string(), labels);
  }
}

at::Tensor classifier_logits(const Model& model, Pass& pass) {
  return model.classifier->forward(model.body.forward(pass), pass);
}

void classifier_backward(const Model& model, Pass& pass, const at::Tensor& d_logits) {
  model.body.backward(model.classifier->backward(d_logits, pass), pass);
}

at::Tensor logits_of(std::span<const float> predictions, std::int64_t labels) {
  return upload_bytes(std::as_bytes(predictions), at::kFloat, at::kCPU).view({-1, labels});
}

std::vector<float> labels_of(const Dataset& dataset) {
  std::vector<float> labels(dataset.size());
  for (std::int64_t i = 0; i < dataset.size(); ++i) labels[i] = dataset.at(i).label;
  return labels;
}

Metrics class_metrics(const Dataset& dataset, std::span<const float> logits) {
  const std::vector<float> labels = labels_of(dataset);
  const PairLosses losses = spec_of(PairLoss::kCrossEntropy)
                                .compute(logits_of(logits, std::ssize(logits) / dataset.size()),
                                         upload(labels, at::kCPU));
  const std::vector<int> predicted = predicted_classes(dataset, logits);
  const std::vector<int> actual(labels.begin(), labels.end());
  return {{"loss", losses.each.mean(at::kDouble).item<double>()},
          {"accuracy", accuracy(predicted, actual)},
          {"macro_f1", macro_f1(predicted, actual)}};
}

Confusion class_confusion(const Dataset& dataset, std::span<const float> logits,
                          std::vector<std::string> classes) {
  Confusion confusion{std::move(classes)};
  confusion.counts.resize(confusion.classes.size());
  const std::vector<int> predicted = predicted_classes(dataset, logits);
  for (std::int64_t i = 0; i < dataset.size(); ++i)
    ++confusion.counts.at(static_cast<std::size_t>(dataset.at(i).label))[predicted[i]];
  return confusion;
}

std::vector<std::string> ranking_metric_names() {
  return {"ndcg@10", "mrr@10", "map", "recall@1", "recall@5", "recall@10"};
}

void add_ranking_metrics(Metrics& metrics, std::span<const Candidate> candidates) {
  const RankingMetrics ranking = ranking_metrics(candidates);
  metrics.insert({{"mrr@10", ranking.mrr_at_10},
                  {"ndcg@10", ranking.ndcg_at_10},
                  {"map", ranking.map},
                  {"recall@1", ranking.recall_at_1},
                  {"recall@5", ranking.recall_at_5},
                  {"recall@10", ranking.recall_at_10}});
}

}  // namespace lockstep
