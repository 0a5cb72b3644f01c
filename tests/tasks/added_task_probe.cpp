// `train`, with one more task that is defined in this file alone. `task: preference` compares two
// dialogues per record. `|` separates their turns, and every second turn is trained.

#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>

#include <numeric>
#include <ranges>

#include "lockstep/cli/run.h"
#include "lockstep/tasks/detail/collate.h"
#include "lockstep/tasks/detail/registry.h"

namespace lockstep {
namespace {

constexpr double kBeta = 0.05;

data::EncodedSequence encode_dialogue(std::string_view text, const Tokenizer& tokenizer) {
  data::EncodedSequence sequence;
  bool trained = false;
  for (const auto turn : std::views::split(text, '|')) {
    const auto begin = static_cast<std::int32_t>(sequence.tokens.size());
    std::ranges::copy(tokenizer.encode({turn.begin(), turn.end()}),
                      std::back_inserter(sequence.tokens));
    if (std::exchange(trained, !trained))
      sequence.targets.push_back({begin, static_cast<std::int32_t>(sequence.tokens.size())});
  }
  return sequence;
}

data::Layout dialogue_layout(const Job& /*job*/) {
  const auto make_encoder = [](const data::EncoderContext& context) {
    const auto encode = [tokenizer = context.tokenizer](const data::Record& record, const auto&) {
      return data::EncodedExample{{encode_dialogue(record.cells[0], *tokenizer),
                                   encode_dialogue(record.cells[1], *tokenizer)}};
    };
    return data::Encoder{.encode = encode, .max_length = context.model_limit};
  };
  return {.name = "two dialogues",
          .columns = {{"the task", "chosen"}, {"the task", "rejected"}},
          .make_encoder = make_encoder,
          .averages_tokens = false};
}

/// For each example, kBeta times how much likelier its first sequence's targets are.
at::Tensor margins_of(const at::Tensor& log_probabilities, const Batch& batch) {
  const Sequences& outputs = batch.outputs.sequences;
  const auto sum = [&](std::int32_t i) {
    return log_probabilities.narrow(0, outputs.offsets[i], outputs.length(i)).sum();
  };
  std::vector<at::Tensor> margins;
  for (std::size_t i = 0; i + 1 < batch.example_offsets.size(); ++i)
    margins.push_back(sum(batch.example_offsets[i]).sub(sum(batch.example_offsets[i] + 1)));
  return at::stack(margins).mul(kBeta);
}

class Preference final : public Task {
 public:
  explicit Preference(std::int64_t model_limit) : model_limit_(model_limit) {}

  [[nodiscard]] CorpusOptions corpus_options() const override { return {model_limit_}; }
  void annotate(ModelSource& /*source*/, const Corpus& /*corpus*/) const override {}
  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override {
    return collate_next_tokens(examples, model);
  }

  at::Tensor train(const Model& model, Pass& pass, const at::Tensor& scale) const override {
    const at::Tensor hidden = model.body.forward_operand(pass);
    const at::Tensor margins =
        margins_of(model.token_head->log_probabilities(hidden, pass), *pass.batch);
    const at::Tensor slopes = margins.neg().sigmoid().mul(kBeta).mul(scale);
    const Sequences& outputs = pass.batch->outputs.sequences;
    std::vector<at::Tensor> weights;
    weights.reserve(outputs.count());
    for (std::int64_t i = 0; i < outputs.count(); ++i)
      weights.push_back(slopes[i / 2].mul(i % 2 == 0 ? 1 : -1).expand({outputs.length(i)}));
    model.body.backward(model.token_head->loss(hidden, pass, at::cat(weights)).d_hidden, pass);
    return at::softplus(margins.neg()).sum();
  }

  at::Tensor predict(const Model& model, Pass& pass) const override {
    const at::Tensor hidden = model.body.forward_operand(pass);
    return margins_of(model.token_head->log_probabilities(hidden, pass), *pass.batch);
  }

  [[nodiscard]] Metrics metrics(const Dataset& dataset,
                                std::span<const float> margins) const override {
    Metrics means;
    for (const double margin : margins) {
      means["loss"] += std::log1p(std::exp(-margin)) / static_cast<double>(dataset.size());
      means["margin"] += margin / static_cast<double>(dataset.size());
    }
    return means;
  }
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    return {"loss", "margin"};
  }

 private:
  std::int64_t model_limit_;
};

TaskEntry preference_task() {
  return {.rules = {.name = "preference", .metrics = {kLossMetric, {"margin"}}},
          .head = HeadKind::kToken,
          .layout = dialogue_layout,
          .make = [](const Job&, ModelSource& source, Purpose) -> std::unique_ptr<Task> {
            return std::make_unique<Preference>(source.architecture.max_length());
          }};
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::task_registry().push_back(lockstep::preference_task());
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return lockstep::run(arguments, *lockstep::make_accelerator());
}
