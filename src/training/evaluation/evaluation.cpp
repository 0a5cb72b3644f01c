#include "lockstep/training/evaluation.h"

#include <ATen/ops/cat.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "lockstep/base/rounding.h"
#include "lockstep/base/stopwatch.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/report/format.h"
#include "lockstep/training/detail/agreement.h"

namespace lockstep {
namespace {

/// After each round, the ranks all-gather their predictions and check for a stop request.
std::int64_t examples_per_round(const Rank& rank, const Dataset& dataset, std::int64_t batch_size) {
  const std::int64_t round_tokens = rank.device().is_cpu() ? 2048 : 65536;
  const std::int64_t batch_tokens =
      batch_size * std::max<std::int64_t>(1, dataset.totals().tokens / dataset.size());
  return batch_size * std::max<std::int64_t>(1, round_tokens / batch_tokens);
}

/// The predictions for examples `begin` to `end`, as bytes.
std::string predict_range(World& world, const Workload& workload, const Dataset& dataset,
                          std::int64_t begin, std::int64_t end, std::int64_t batch_size) {
  std::vector<at::Tensor> predictions;
  for (std::int64_t first = begin; first < end; first += batch_size) {
    std::vector<KeyedExample> examples;
    for (std::int64_t i = first; i < std::min(end, first + batch_size); ++i)
      examples.push_back({dataset.at(i)});
    const Batch batch = workload.task->collate(examples, *workload.model);
    Pass pass{.ops = &workload.ops, .batch = &batch};
    predictions.push_back(workload.task->predict(*workload.model, pass));
    world.beat();
  }
  if (predictions.empty()) return "";
  const std::vector<float> values = download_floats(at::cat(predictions));
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

}  // namespace

std::optional<std::vector<float>> predict(Rank& rank, const Workload& workload,
                                          const Dataset& dataset,
                                          const EvaluationOptions& options) {
  if (dataset.size() == 0) return std::vector<float>();
  constexpr double kSecondsBetweenNotes = 30;
  World& world = rank.world();
  workload.weights->settle();
  // Ranks that hold shards take part in every pass anyway.
  const bool shared = options.on_all_ranks || workload.weights->sharded() == Sharded::kModel;
  const int workers = shared ? world.size() : 1;
  const std::int64_t batches = divide_up(dataset.size(), options.batch_size);
  const std::int64_t even_share = options.batch_size * divide_up(batches, workers);
  const std::int64_t share =
      std::min(even_share, examples_per_round(rank, dataset, options.batch_size));
  std::string bytes;
  Stopwatch since_note;
  for (std::int64_t first = 0; first < dataset.size(); first += share * workers) {
    if (world.any(options.interrupted() ? 1 : 0) != 0) return std::nullopt;
    if (since_note.seconds() > kSecondsBetweenNotes) {
      spdlog::info("  {} of {} examples", format_count(first), format_count(dataset.size()));
      since_note.lap();
    }
    const std::int64_t begin = first + (share * world.rank());
    const std::int64_t end =
        world.rank() < workers ? std::min(dataset.size(), begin + share) : begin;
    std::string own;
    std::exception_ptr failure;
    try {
      own = predict_range(world, workload, dataset, begin, end, options.batch_size);
    } catch (const std::exception&) {
      if (!options.before_failing) throw;
      failure = std::current_exception();
    }
    workload.weights->settle();
    if (options.before_failing) fail_together(world, failure, options.before_failing);
    for (const std::string& part : world.all_gather(own)) bytes += part;
  }
  std::vector<float> predictions(bytes.size() / sizeof(float));
  std::memcpy(predictions.data(), bytes.data(), bytes.size());
  return predictions;
}

std::optional<Metrics> evaluate(Rank& rank, const Workload& workload, const Dataset& dataset,
                                const EvaluationOptions& options) {
  const auto predictions = predict(rank, workload, dataset, options);
  if (!predictions) return std::nullopt;
  return agreed_metrics(rank, workload, dataset, *predictions);
}

Metrics agreed_metrics(Rank& rank, const Workload& workload, const Dataset& dataset,
                       std::span<const float> predictions) {
  Metrics metrics = workload.task->metrics(dataset, predictions);
  // Another kind of CPU could differ in the last bit, and then choose another best model.
  for (auto& [name, value] : metrics)
    rank.world().broadcast(std::as_writable_bytes(std::span(&value, 1)));
  return metrics;
}

std::string describe(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name,
                        std::isnan(value) ? "undefined" : fmt::format("{:.5g}", value));
  }
  return text;
}

}  // namespace lockstep
