#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/detail/confusion.h"
#include "lockstep/data/corpus.h"
#include "lockstep/models/model.h"
#include "lockstep/models/source.h"

namespace lockstep {

/// By name, with no `eval_` prefix. An undefined metric is NaN.
using Metrics = std::map<std::string, double>;

struct KeyedExample {
  Example example;
  std::uint64_t dropout_key = 0;
};

/// A task's batches, loss and metrics.
class Task {
 public:
  virtual ~Task() = default;

  /// What reading the data has to know about the model.
  [[nodiscard]] virtual CorpusOptions corpus_options() const = 0;
  /// Records in the source what the saved model must say about how it was trained.
  virtual void annotate(ModelSource& source, const Corpus& corpus) const = 0;

  [[nodiscard]] virtual Batch collate(std::span<const KeyedExample> examples,
                                      const Model& model) const = 0;
  /// Runs forward and backward. Returns the sum of the losses, and adds its gradient times
  /// `gradient_scale` to the parameters'.
  virtual at::Tensor train(const Model& model, Pass& pass,
                           const at::Tensor& gradient_scale) const = 0;

  /// A flat fp32 tensor of whatever `metrics` needs from this batch.
  virtual at::Tensor predict(const Model& model, Pass& pass) const = 0;
  /// From the predictions of all batches, in the dataset's order.
  [[nodiscard]] virtual Metrics metrics(const Dataset& dataset,
                                        std::span<const float> predictions) const = 0;
  /// The first selects the best model unless the job names another.
  [[nodiscard]] virtual std::vector<std::string> metric_names() const = 0;
  /// The JSON line that `train score` prints for one example's part of the predictions.
  [[nodiscard]] virtual std::string score_line(std::span<const float> prediction) const;

  /// What is logged besides the loss. If there is any, `train` returns a vector: the sum of the
  /// losses, then the sum of each of these. They share the loss's divisor.
  [[nodiscard]] virtual std::vector<std::string> training_figures() const { return {}; }

  /// Called once the data is read and before the model is built, for a head that depends on it.
  virtual void fit_to_data(ModelSource& /*source*/, const Corpus& /*corpus*/) {}
  /// Set if the task predicts classes.
  [[nodiscard]] virtual std::optional<Confusion> confusion(
      const Dataset& /*dataset*/, std::span<const float> /*predictions*/) const {
    return std::nullopt;
  }
  /// For the plan: the loss, where the job need not name it.
  [[nodiscard]] virtual std::string describe_loss() const { return ""; }
};

/// Training may give a model a new head; inference may not.
enum class Purpose { kTraining, kInference };

/// The default task of a model's family.
TaskKind task_of(const ModelSource& source);

/// Also sets the head in the source's architecture. Throws InputError if the model cannot serve the
/// job's task.
std::unique_ptr<Task> make_task(const Job& job, ModelSource& source, Purpose purpose);

}  // namespace lockstep
