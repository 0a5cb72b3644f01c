#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Scores or classifies a pair of texts that the model reads together.
class CrossEncoder final : public Task {
 public:
  CrossEncoder(const PairSettings& settings, std::optional<std::int64_t> max_length,
               ModelSource& source, Purpose purpose);
  CrossEncoder(const Job& job, ModelSource& source, Purpose purpose)
      : CrossEncoder(job.pairs, job.text.max_length, source, purpose) {}

  [[nodiscard]] CorpusOptions corpus_options() const override;
  void annotate(ModelSource& source, const Corpus& corpus) const override;
  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override;
  at::Tensor train(const Model& model, Pass& pass, const at::Tensor& gradient_scale) const override;
  /// The logits.
  at::Tensor predict(const Model& model, Pass& pass) const override;
  [[nodiscard]] Metrics metrics(const Dataset& dataset,
                                std::span<const float> predictions) const override;
  [[nodiscard]] std::vector<std::string> metric_names() const override;
  /// One score, or one for each class and the class that has the highest.
  [[nodiscard]] std::string score_line(std::span<const float> logits) const override;

  void fit_to_data(ModelSource& source, const Corpus& corpus) override;
  [[nodiscard]] std::optional<Confusion> confusion(
      const Dataset& dataset, std::span<const float> predictions) const override;

  /// What sentence-transformers' `predict` makes of a logit.
  [[nodiscard]] double score(float logit) const;

 private:
  std::int64_t labels_ = 1;
  std::int64_t model_limit_;
  std::vector<std::string> stored_label_names_;
  PairLoss loss_ = PairLoss::kBce;
  bool sigmoid_ = false;
  bool ranks_groups_;
  std::optional<double> pos_weight_;
  std::vector<std::string> class_names_;
};

}  // namespace lockstep
