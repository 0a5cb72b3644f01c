// Direct preference optimization, as TRL's DPOTrainer computes it. An example is the chosen
// answer's sequence and the rejected one's, each labelled with its log-probability under the
// reference model.

#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <array>

#include "lockstep/ops/transfer.h"
#include "lockstep/tasks/detail/collate.h"
#include "lockstep/tasks/detail/registry.h"
#include "template_choice.h"

namespace lockstep {
namespace {

constexpr std::array kDpoFigures = {"rewards/chosen",     "rewards/rejected", "rewards/margins",
                                    "rewards/accuracies", "logps/chosen",     "logps/rejected"};

/// The batch's `task_inputs`.
enum DpoInput : std::size_t { kReferences, kAnswerLengths, kAnswerEnds, kAnswerOfRow };

/// The log-probability of each answer, as [pairs, 2]. A scatter would add in no fixed order.
at::Tensor answer_sums(const at::Tensor& log_probabilities, const Batch& batch) {
  const at::Tensor running =
      log_probabilities.cumsum(0, at::kDouble).index_select(0, batch.task_inputs[kAnswerEnds]);
  const at::Tensor before = at::cat({running.new_zeros({1}), running.slice(0, 0, -1)});
  return running.sub(before).to(at::kFloat).view({-1, 2});
}

struct PairScores {
  /// [1 + figures, pairs]: the loss, then kDpoFigures.
  at::Tensor figures;
  /// [pairs, 2]: minus the loss's derivative with respect to each answer's log-probability.
  at::Tensor weights;
};

class Dpo final : public Task {
 public:
  Dpo(const PreferenceSettings& settings, const ModelSource& source)
      : beta_(settings.beta),
        loss_(settings.loss.value_or(PreferenceLoss::kSigmoid)),
        options_{.model_limit = source.architecture.max_length(), .chat_template = source.chat} {}

  [[nodiscard]] CorpusOptions corpus_options() const override { return options_; }
  void annotate(ModelSource& /*source*/, const Corpus& /*corpus*/) const override {}

  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override {
    Batch batch = collate_next_tokens(examples, model);
    std::vector<float> references;
    std::vector<float> lengths;
    for (const KeyedExample& keyed : examples) describe(keyed.example, references, lengths);
    std::vector<std::int64_t> ends;
    std::vector<std::int64_t> answer_of_row;
    for (std::int64_t i = 0; i < batch.outputs.sequences.count(); ++i) {
      answer_of_row.resize(batch.outputs.sequences.offsets[i + 1], i);
      ends.push_back(std::ssize(answer_of_row) - 1);
    }
    const at::Device device = model.device();
    batch.task_inputs = {upload(references, device).view({-1, 2}),
                         upload(lengths, device).view({-1, 2}), upload(ends, device),
                         upload(answer_of_row, device)};
    return batch;
  }

  at::Tensor train(const Model& model, Pass& pass,
                   const at::Tensor& gradient_scale) const override {
    const std::vector<at::Tensor>& inputs = pass.batch->task_inputs;
    const at::Tensor hidden = model.body.forward_operand(pass);
    const PairScores scores =
        score(answer_sums(model.token_head->log_probabilities(hidden, pass), *pass.batch),
              inputs[kReferences], inputs[kAnswerLengths]);
    const at::Tensor row_weights =
        scores.weights.mul(gradient_scale).view(-1).index_select(0, inputs[kAnswerOfRow]);
    model.body.backward(model.token_head->loss(hidden, pass, row_weights).d_hidden, pass);
    return scores.figures.sum(1);
  }

  at::Tensor predict(const Model& model, Pass& pass) const override {
    const at::Tensor hidden = model.body.forward_operand(pass);
    return answer_sums(model.token_head->log_probabilities(hidden, pass), *pass.batch).view(-1);
  }

  [[nodiscard]] Metrics metrics(const Dataset& dataset,
                                std::span<const float> predictions) const override {
    std::vector<float> references;
    std::vector<float> lengths;
    for (std::int64_t i = 0; i < dataset.size(); ++i) describe(dataset.at(i), references, lengths);
    const auto pairs = [](std::span<const float> values) {
      return at::tensor(at::ArrayRef(values.data(), values.size())).to(at::kDouble).view({-1, 2});
    };
    const at::Tensor means =
        score(pairs(predictions), pairs(references), pairs(lengths)).figures.mean(1);
    Metrics metrics;
    for (const std::string& name : metric_names())
      metrics.emplace(name, means[std::ssize(metrics)].item<double>());
    return metrics;
  }

  [[nodiscard]] std::vector<std::string> metric_names() const override {
    std::vector<std::string> names = training_figures();
    names.insert(names.begin(), "loss");
    return names;
  }

  [[nodiscard]] std::vector<std::string> training_figures() const override {
    return {kDpoFigures.begin(), kDpoFigures.end()};
  }

 private:
  static void describe(const Example& pair, std::vector<float>& references,
                       std::vector<float>& lengths) {
    for (const Sequence& answer : pair.sequences) {
      references.push_back(answer.label);
      lengths.push_back(0);
      for (const TokenSpan span : answer.targets) lengths.back() += static_cast<float>(span.size());
    }
  }

  /// The losses for these differences of log-ratios, and minus their derivatives.
  [[nodiscard]] std::pair<at::Tensor, at::Tensor> losses(const at::Tensor& difference) const {
    if (loss_ == PreferenceLoss::kIpo) {
      const at::Tensor error = difference.sub(0.5 / beta_);
      return {error.square(), error.mul(-2)};
    }
    const at::Tensor shortfall = difference.mul(-beta_);
    if (loss_ == PreferenceLoss::kSigmoid)
      return {at::softplus(shortfall), shortfall.sigmoid().mul(beta_)};
    return {shortfall.add(1).relu(), shortfall.gt(-1).to(shortfall.dtype()).mul(beta_)};
  }

  /// All three are [pairs, 2].
  [[nodiscard]] PairScores score(const at::Tensor& policy, const at::Tensor& reference,
                                 const at::Tensor& lengths) const {
    const auto chosen = [](const at::Tensor& both) { return both.select(1, 0); };
    const auto rejected = [](const at::Tensor& both) { return both.select(1, 1); };
    const auto gap = [&](const at::Tensor& both) { return chosen(both).sub(rejected(both)); };
    const at::Tensor ratios = policy.sub(reference);
    const bool per_token = loss_ == PreferenceLoss::kIpo;
    const auto [loss, slope] = losses(gap(per_token ? ratios.div(lengths) : ratios));
    const at::Tensor weights = at::stack({slope, slope.neg()}, 1);

    const at::Tensor rewards = ratios.mul(beta_);
    // The reference was computed in other batches. A lead within that rounding is a tie.
    constexpr double kRounding = 1e-6;
    const at::Tensor wins = gap(ratios).gt(reference.sum(1).mul(-kRounding)).to(loss.dtype());
    return {at::stack({loss, chosen(rewards), rejected(rewards), gap(rewards), wins, chosen(policy),
                       rejected(policy)}),
            per_token ? weights.div(lengths) : weights};
  }

  double beta_;
  PreferenceLoss loss_;
  CorpusOptions options_;
};

std::unique_ptr<Task> make_dpo(const Job& job, ModelSource& source, Purpose purpose) {
  choose_template(data::find_preference_layout, job, source, purpose);
  // The reference is computed without dropout, so the model's own would only be noise.
  if (!job.model.dropout) source.architecture.turn_off_dropout();
  return std::make_unique<Dpo>(job.preferences, source);
}

}  // namespace

TaskEntry dpo_task() {
  constexpr double kTrlLearningRate = 1e-6;
  TaskRules rules{
      .name = "dpo",
      .keys = {"chosen_column", "rejected_column", "prompt_column", "beta", "loss", "chat_template",
               "chat_template_kwargs", "assistant_only_loss", "chat", "sample_prompts"},
      .metrics = {kLossMetric},
      .commands = {Command::kGenerate},
      .learning_rate = kTrlLearningRate};
  for (const std::string_view name : kDpoFigures)
    rules.metrics.push_back({.name = name, .greater_is_better = !name.ends_with("rejected")});
  return {.rules = std::move(rules),
          .layout = [](const Job& job) { return data::find_preference_layout(job).layout; },
          .make = make_dpo,
          .needs_reference = true};
}

}  // namespace lockstep
