#include "reranker.h"

#include <algorithm>

#include "classifier_parts.h"
#include "list_losses.h"
#include "lockstep/base/error.h"
#include "lockstep/job/command_line.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/tasks/cross_encoder.h"
#include "pair_losses.h"

namespace lockstep {
namespace {

/// A batch's `task_inputs`, which lead from its pairs to padded lists and back.
enum ListInput : std::size_t { kPairOfSlot, kSlotOfPair };

/// Padding has the pair -1.
std::vector<at::Tensor> list_inputs(std::span<const std::int32_t> offsets, at::Device device) {
  const std::int64_t lists = std::ssize(offsets) - 1;
  std::int64_t longest = 0;
  for (std::int64_t i = 0; i < lists; ++i)
    longest = std::max<std::int64_t>(longest, offsets[i + 1] - offsets[i]);
  std::vector<std::int64_t> pairs(lists * longest, -1);
  std::vector<std::int64_t> slots(offsets.back());
  for (std::int64_t i = 0; i < lists; ++i) {
    for (std::int64_t pair = offsets[i]; pair < offsets[i + 1]; ++pair) {
      slots[pair] = (i * longest) + pair - offsets[i];
      pairs[slots[pair]] = pair;
    }
  }
  return {upload(pairs, device).view({lists, longest}), upload(slots, device)};
}

PairSettings one_score(PairSettings settings, PairLoss loss) {
  settings.num_labels = 1;
  settings.loss = loss;
  return settings;
}

double relevance(const Example& list, std::size_t place) {
  if (list.from_teacher) return place == 0 ? 1 : 0;
  return std::max(list.sequences[place].label, 0.0F);
}

class Reranker final : public Task {
 public:
  Reranker(const Job& job, PairLoss loss, ModelSource& source, Purpose purpose)
      : pairs_(one_score(job.pairs, loss), job.text.max_length, source, purpose),
        settings_(one_score(job.pairs, loss)),
        loss_(loss) {}

  [[nodiscard]] CorpusOptions corpus_options() const override { return pairs_.corpus_options(); }
  void annotate(ModelSource& source, const Corpus& corpus) const override {
    pairs_.annotate(source, corpus);
  }
  at::Tensor predict(const Model& model, Pass& pass) const override {
    return pairs_.predict(model, pass);
  }
  [[nodiscard]] std::string score_line(std::span<const float> logits) const override {
    return pairs_.score_line(logits);
  }

  void fit_to_data(ModelSource& /*source*/, const Corpus& corpus) override {
    if (!corpus.train) return;
    for (std::int64_t i = 0; i < corpus.train->size(); ++i) {
      const Example list = corpus.train->together({&i, 1}, 0)[0];
      const bool has_gain = std::ranges::max(list.sequences, {}, &Sequence::label).label > 0;
      if (list.targets > 0 && (has_gain || loss_ != PairLoss::kLambda)) return;
    }
    throw InputError(
        "train_file has nothing to learn: no query has {}",
        loss_ == PairLoss::kMultipleNegatives ? "a positive"
        : loss_ == PairLoss::kMarginMse       ? "a negative"
        : loss_ == PairLoss::kLambda
            ? "two documents with different labels, one above 0; label_range rescales them"
            : "two documents with different labels");
  }

  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override {
    Batch batch = pairs_.collate(examples, model);
    batch.task_inputs = list_inputs(batch.example_offsets, model.device());
    return batch;
  }

  at::Tensor train(const Model& model, Pass& pass,
                   const at::Tensor& gradient_scale) const override {
    const ListLosses result =
        losses(classifier_logits(model, pass), pass.batch->targets, pass.batch->task_inputs);
    classifier_backward(model, pass, result.gradient.mul(gradient_scale));
    return result.sum;
  }

  [[nodiscard]] Metrics metrics(const Dataset& dataset,
                                std::span<const float> logits) const override {
    std::vector<Candidate> candidates;
    double sum = 0;
    double terms = 0;
    for (std::int64_t query = 0; query < dataset.size(); ++query) {
      const Example list = dataset.at(query);
      const std::span own = logits.subspan(candidates.size(), list.sequences.size());
      std::vector<float> labels(own.size());
      std::ranges::transform(list.sequences, labels.begin(), &Sequence::label);
      const std::array offsets = {0, static_cast<std::int32_t>(own.size())};
      sum += losses(logits_of(own, 1), upload(labels, at::kCPU), list_inputs(offsets, at::kCPU))
                 .sum.item<double>();
      terms += list.targets;
      for (std::size_t i = 0; i < own.size(); ++i)
        candidates.push_back({static_cast<std::uint64_t>(query), own[i], relevance(list, i)});
    }
    Metrics metrics{{"loss", sum / std::max(terms, 1.0)}};
    add_ranking_metrics(metrics, candidates);
    return metrics;
  }

  [[nodiscard]] std::vector<std::string> metric_names() const override {
    std::vector<std::string> names = ranking_metric_names();
    names.emplace_back("loss");
    return names;
  }

  [[nodiscard]] std::string describe_loss() const override {
    std::string name = all_keys({.pairs = settings_}).at("loss");
    if (loss_ != PairLoss::kMultipleNegatives) return name;
    return fmt::format("{}, with up to {} in-batch negatives from the global batch", name,
                       settings_.num_negatives);
  }

 private:
  /// From the pairs' logits [pairs, 1] and labels. The gradient is shaped like the logits.
  [[nodiscard]] ListLosses losses(const at::Tensor& logits, const at::Tensor& labels,
                                  const std::vector<at::Tensor>& inputs) const {
    if (!is_ranking_loss(loss_)) {
      const PairLosses each = pair_losses(loss_, settings_.pos_weight, logits, labels);
      return {each.each.sum(), each.gradient};
    }
    const at::Tensor real = inputs[kPairOfSlot].ge(0);
    const at::Tensor pairs = inputs[kPairOfSlot].clamp_min(0).view(-1);
    const auto padded = [&](const at::Tensor& values) {
      return values.view(-1).index_select(0, pairs).view(real.sizes()).mul_(real);
    };
    const ListLosses result = list_losses(loss_, {padded(logits), padded(labels), real});
    return {result.sum, result.gradient.view({-1, 1}).index_select(0, inputs[kSlotOfPair])};
  }

  CrossEncoder pairs_;
  PairSettings settings_;
  PairLoss loss_;
};

}  // namespace

std::unique_ptr<Task> make_reranker(const Job& job, PairLoss loss, ModelSource& source,
                                    Purpose purpose) {
  return std::make_unique<Reranker>(job, loss, source, purpose);
}

}  // namespace lockstep
