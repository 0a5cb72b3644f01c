#pragma once

#include "lockstep/tasks/metrics.h"
#include "lockstep/tasks/task.h"

// What the tasks with a classifier head share.

namespace lockstep {

/// The most tokens in a sequence. The tokenizer's limit is a default that the job may raise up to
/// the model's own.
std::int64_t classifier_length_limit(const ModelSource& source,
                                     std::optional<std::int64_t> max_length);

/// Gives the head that many outputs, and decides whether it is new. Throws InputError if inference
/// would need a new one.
void size_head(ModelSource& source, std::int64_t labels, Purpose purpose);

/// fp32 [sequences, labels]
at::Tensor classifier_logits(const Model& model, Pass& pass);
void classifier_backward(const Model& model, Pass& pass, const at::Tensor& d_logits);

/// The predictions as a tensor on the CPU, [sequences, labels].
at::Tensor logits_of(std::span<const float> predictions, std::int64_t labels);
/// Of each example.
std::vector<float> labels_of(const Dataset& dataset);

/// The mean cross-entropy, `accuracy` and `macro_f1`.
Metrics class_metrics(const Dataset& dataset, std::span<const float> logits);
Confusion class_confusion(const Dataset& dataset, std::span<const float> logits,
                          std::vector<std::string> classes);

std::vector<std::string> ranking_metric_names();
void add_ranking_metrics(Metrics& metrics, std::span<const Candidate> candidates);

}  // namespace lockstep
