#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "lockstep/comm/world.h"
#include "lockstep/data/detail/kept_columns.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// Prints the results of `train score` as they come, with the job's `keep_columns` and `top_k`.
/// Only rank 0 has one.
class ScoreOutput {
 public:
  /// Reads the columns once, so that a row that lacks one is found before any is scored.
  ScoreOutput(World& world, const Job& job, const Task& task, std::int64_t rows);

  /// `next` gives each row's prediction in turn.
  void print(const std::function<std::span<const float>()>& next);

 private:
  using Json = nlohmann::ordered_json;
  struct Ranked {
    float logit;
    std::int64_t row;
    Json columns;
  };

  void for_each_row(const std::function<void(std::int64_t row, Json columns)>& visit) const;
  [[nodiscard]] std::uint64_t group_of(const Json& columns) const;
  void print_line(const Json& columns, Json result, std::span<const float> prediction) const;
  void add_to_group(Ranked candidate);

  World* world_;
  const Job* job_;
  const Task* task_;
  std::int64_t rows_;
  std::vector<data::Column> columns_;
  /// A group is printed at its last row. Until then, its best are kept, the best first.
  std::unordered_map<std::uint64_t, std::int64_t> last_rows_;
  std::unordered_map<std::uint64_t, std::vector<Ranked>> best_;
};

}  // namespace lockstep
