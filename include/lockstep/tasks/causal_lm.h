#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Predicts each target token from those before it.
class CausalLm final : public Task {
 public:
  explicit CausalLm(const ModelSource& source)
      : model_limit_(source.architecture.max_length()), chat_(source.chat) {}

  [[nodiscard]] CorpusOptions corpus_options() const override {
    return {.model_limit = model_limit_, .chat_template = chat_};
  }
  void annotate(ModelSource& /*source*/, const Corpus& /*corpus*/) const override {}
  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override;
  at::Tensor train(const Model& model, Pass& pass, const at::Tensor& gradient_scale) const override;
  at::Tensor predict(const Model& model, Pass& pass) const override;
  [[nodiscard]] Metrics metrics(const Dataset& dataset,
                                std::span<const float> predictions) const override;
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    return {"loss", "perplexity"};
  }

 private:
  std::int64_t model_limit_;
  std::shared_ptr<const ChatTemplate> chat_;
};

}  // namespace lockstep
