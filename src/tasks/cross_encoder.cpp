#include "lockstep/tasks/cross_encoder.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "classifier_parts.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/found_layout.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/data/detail/sources.h"
#include "lockstep/models/loading.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/tasks/detail/collate.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/tasks/metrics.h"
#include "pair_losses.h"
#include "reranker.h"
#include "scorer_config.h"

namespace lockstep {
namespace {

std::vector<Candidate> grouped_pairs(const Dataset& dataset, std::span<const float> logits) {
  // Logits rank as their scores do, but do not tie where a sigmoid saturates.
  std::vector<Candidate> candidates;
  for (std::int64_t i = 0; i < dataset.size(); ++i) {
    const Example example = dataset.at(i);
    candidates.push_back({example.group, logits[i], example.label});
  }
  return candidates;
}

data::Layout pair_layout(const Job& job) { return data::find_pair_layout(job).layout; }

/// A step has one loss, so all sources must call for the same.
std::optional<PairLoss> list_loss_of(const Job& job) {
  const std::vector<data::SourceJob> sources = data::find_mixed_sources(job, pair_layout);
  const auto loss = data::find_pair_layout(sources.empty() ? job : sources[0].job).list_loss;
  for (const data::SourceJob& other : sources) {
    if (data::find_pair_layout(other.job).list_loss == loss) continue;
    throw InputError(
        "{}: the layouts of {} and {} call for different losses; set `loss` to a ranking loss that "
        "suits both",
        other.source.key, sources[0].source.patterns[0], other.source.patterns[0]);
  }
  return loss;
}

std::unique_ptr<Task> make_cross_encoder(const Job& job, ModelSource& source, Purpose purpose) {
  if (const auto loss = list_loss_of(job)) return make_reranker(job, *loss, source, purpose);
  if (job.pairs.num_negatives != PairSettings().num_negatives)
    spdlog::warn("num_negatives is ignored: labelled pairs need `loss: multiple_negatives` for it");
  return std::make_unique<CrossEncoder>(job, source, purpose);
}

}  // namespace

TaskEntry cross_encoder_task() {
  return {.rules = rules_of(TaskKind::kCrossEncoder),
          .head = HeadKind::kClassifier,
          .layout = pair_layout,
          .scoring_layout =
              [](const Job& job) {
                return data::unlabelled_pair_layout(job.pairs, job.text.max_length);
              },
          .make = make_cross_encoder,
          .scores_training_data = true,
          .scores_base_model = true,
          .pipeline_tag = "text-ranking"};
}

CrossEncoder::CrossEncoder(const PairSettings& settings, std::optional<std::int64_t> max_length,
                           ModelSource& source, Purpose purpose)
    : labels_(settings.num_labels.value_or(stored_labels(source).value_or(1))),
      model_limit_(classifier_length_limit(source, max_length)),
      ranks_groups_(!settings.group_column.empty()),
      pos_weight_(settings.pos_weight) {
  size_head(source, labels_, purpose);
  if (!source.new_head) stored_label_names_ = read_label_names(source.config, labels_);

  const bool was_regression =
      purpose == Purpose::kInference && !pos_weight_ && is_regression(source.config);
  const PairLoss one_label_loss = was_regression ? PairLoss::kMse : PairLoss::kBce;
  loss_ = settings.loss.value_or(labels_ > 1 ? PairLoss::kCrossEntropy : one_label_loss);
  if (spec_of(loss_).needs_classes != (labels_ > 1)) {
    throw InputError("loss: this loss needs {}, but num_labels is {}",
                     labels_ > 1 ? "one label" : "several labels", labels_);
  }
  if (pos_weight_ && loss_ != PairLoss::kBce)
    throw InputError("pos_weight is for `loss: bce`, with one label, but num_labels is {}",
                     labels_);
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
  const PairLosses losses =
      pair_losses(loss_, pos_weight_, classifier_logits(model, pass), pass.batch->targets);
  classifier_backward(model, pass, losses.gradient.mul(gradient_scale));
  return losses.each.sum();
}

at::Tensor CrossEncoder::predict(const Model& model, Pass& pass) const {
  return classifier_logits(model, pass).view(-1);
}

std::optional<Confusion> CrossEncoder::confusion(const Dataset& dataset,
                                                 std::span<const float> predictions) const {
  if (labels_ == 1) return std::nullopt;
  std::vector<std::string> names = class_names_;
  while (std::ssize(names) < labels_) names.push_back(std::to_string(names.size()));
  return class_confusion(dataset, predictions, std::move(names));
}

void CrossEncoder::fit_to_data(ModelSource& /*source*/, const Corpus& corpus) {
  class_names_ = corpus.label_names.empty() ? stored_label_names_ : corpus.label_names;
}

Metrics CrossEncoder::metrics(const Dataset& dataset, std::span<const float> predictions) const {
  if (labels_ > 1) return class_metrics(dataset, predictions);
  const std::vector<float> labels = labels_of(dataset);
  const PairLosses losses =
      pair_losses(loss_, pos_weight_, logits_of(predictions, 1), upload(labels, at::kCPU));
  Metrics metrics{{"loss", losses.each.mean(at::kDouble).item<double>()}};
  const std::vector<double> expected(labels.begin(), labels.end());
  std::vector<double> scores(predictions.size());
  std::ranges::transform(predictions, scores.begin(), [this](float logit) { return score(logit); });
  metrics["pearson"] = pearson(scores, expected);
  metrics["spearman"] = spearman(scores, expected);
  if (ranks_groups_) add_ranking_metrics(metrics, grouped_pairs(dataset, predictions));
  return metrics;
}

std::vector<std::string> CrossEncoder::metric_names() const {
  if (labels_ > 1) return {"loss", "accuracy", "macro_f1"};
  std::vector<std::string> names = {"spearman", "pearson", "loss"};
  if (ranks_groups_) std::ranges::move(ranking_metric_names(), std::back_inserter(names));
  return names;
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
