#include "score_output.h"

#include <algorithm>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"

namespace lockstep {

ScoreOutput::ScoreOutput(World& world, const Job& job, const Task& task, std::int64_t rows)
    : world_(&world), job_(&job), task_(&task), rows_(rows) {
  const bool ranks = job.generation.top_k > 0;
  if (ranks) columns_.push_back({"group_column", job.pairs.group_column});
  for (const std::string& name : job.pairs.keep_columns) {
    if (std::ranges::count(columns_, name, &data::Column::name) == 0)
      columns_.push_back({"keep_columns", name});
  }
  for_each_row([&](std::int64_t row, const Json& columns) {
    if (ranks) last_rows_[group_of(columns)] = row;
  });
}

void ScoreOutput::for_each_row(const std::function<void(std::int64_t, Json)>& visit) const {
  std::int64_t row = 0;
  if (columns_.empty()) {
    for (; row < rows_; ++row) visit(row, Json::object());
    return;
  }
  data::read_kept_columns(job_->input_file, job_->data, columns_, world_->heartbeat(),
                          [&](Json columns) {
                            if (row < rows_) visit(row, std::move(columns));
                            ++row;
                          });
  if (row != rows_) {
    throw InputError(
        "input_file has {} rows to score, but {} with the columns to keep; it may have "
        "changed meanwhile",
        rows_, row);
  }
}

std::uint64_t ScoreOutput::group_of(const Json& columns) const {
  const Json& group = columns.at(job_->pairs.group_column);
  if (group.is_null() || (group.is_string() && group.get_ref<const std::string&>().empty()))
    throw InputError("input_file has a row whose group_column '{}' is empty",
                     job_->pairs.group_column);
  return hash64(group.is_string() ? group.get<std::string>() : group.dump());
}

void ScoreOutput::print_line(const Json& columns, Json result,
                             std::span<const float> prediction) const {
  result.update(Json::parse(task_->score_line(prediction)));
  Json line = Json::object();
  for (const auto& [name, value] : columns.items())
    line[result.contains(name) ? "input_" + name : name] = value;
  line.update(result);
  print_result(*world_, line.dump());
}

void ScoreOutput::add_to_group(Ranked candidate) {
  const std::uint64_t group = group_of(candidate.columns);
  const bool is_last = last_rows_.at(group) == candidate.row;
  std::vector<Ranked>& best = best_[group];
  const auto place =
      std::ranges::upper_bound(best, candidate.logit, std::greater(), &Ranked::logit);
  best.insert(place, std::move(candidate));
  if (std::ssize(best) > job_->generation.top_k) best.pop_back();
  if (!is_last) return;
  for (std::size_t i = 0; i < best.size(); ++i)
    print_line(best[i].columns, {{"row", best[i].row}, {"rank", i + 1}}, {&best[i].logit, 1});
  best_.erase(group);
}

void ScoreOutput::print(const std::function<std::span<const float>()>& next) {
  for_each_row([&](std::int64_t row, Json columns) {
    const std::span<const float> prediction = next();
    if (job_->generation.top_k > 0) {
      add_to_group({prediction[0], row, std::move(columns)});
    } else {
      print_line(columns, Json::object(), prediction);
    }
    world_->beat();
  });
}

}  // namespace lockstep
