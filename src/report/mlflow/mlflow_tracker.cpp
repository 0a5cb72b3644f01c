#include "lockstep/report/detail/mlflow_tracker.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <condition_variable>
#include <fstream>
#include <future>
#include <mutex>

#include "lockstep/base/error.h"
#include "lockstep/report/detail/saved_scores.h"
#include "mlflow_run.h"

namespace lockstep {

using namespace std::chrono_literals;

class MlflowTracker::Worker {
 public:
  Worker(TrackedRun run, const Environment& environment)
      : tracked_(std::move(run)),
        environment_(environment),
        client_(environment,
                [this] {
                  if (abandoned_) throw Error("it is too slow");
                }),
        result_(std::async(std::launch::async, [this] { return work(); })) {}

  /// Returns why the server lacks something; empty if it has it all.
  std::string finish(const Heartbeat& heartbeat) {
    constexpr auto kLongestSilence = 5s;
    // A launch that only uploads holds up nothing.
    const auto longest_wait = tracked_.is_finished ? 1h : 20s;
    {
      const std::scoped_lock lock(mutex_);
      ending_ = true;
    }
    wake_.notify_one();
    const Clock::time_point start = Clock::now();
    while (result_.wait_for(100ms) != std::future_status::ready) {
      heartbeat();
      const Clock::time_point now = Clock::now();
      if (now - std::max(start, client_.last_answer()) > kLongestSilence ||
          now - start > longest_wait)
        abandoned_ = true;
    }
    return result_.get();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Json = nlohmann::json;

  std::string work() {
    constexpr auto kLongestPause = 30s;
    std::string failure;
    for (auto pause = 1s;; pause = failure.empty() ? 1s : std::min(2 * pause, kLongestPause)) {
      const bool is_last = ending_;
      try {
        catch_up(is_last);
        if (!std::exchange(failure, "").empty()) spdlog::info("MLflow has caught up");
      } catch (const std::exception& error) {
        if (failure.empty() && !ending_) {
          spdlog::warn(
              "MLflow at {} does not take the metrics ({}). Training goes on, and they are sent "
              "when it does",
              client_.server(), error.what());
        }
        failure = fmt::format("{}: {}", client_.server(), error.what());
      }
      if (is_last || abandoned_) return is_last || !failure.empty() ? failure : "it is too slow";
      std::unique_lock lock(mutex_);
      wake_.wait_for(lock, pause, [this] { return ending_.load(); });
    }
  }

  void catch_up(bool is_last) {
    if (!run_) {
      run_.emplace(client_, tracked_, environment_);
      spdlog::info("The run is in MLflow at {}", run_->link());
    }
    do {
      queue_new_rows();
    } while (run_->send_batch());
    if (!is_last) return;
    const std::string_view status = queue_final_scores();
    run_->send_batch();
    run_->end(status);
  }

  void queue_new_rows() {
    const fs::path file = tracked_.metrics_file();
    if (std::error_code gone; fs::file_size(file, gone) < offset_) offset_ = 0;
    std::ifstream lines(file);
    lines.seekg(static_cast<std::streamoff>(offset_));
    // A line without its end is still being written.
    for (std::string line; !run_->has_full_batch() && std::getline(lines, line) && !lines.eof();) {
      offset_ += line.size() + 1;
      const Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!row.contains("step") || !row["step"].is_number_integer()) continue;
      for (const auto& [name, value] : row.items()) {
        if (name != "step" && (value.is_number() || value.is_null()))
          run_->queue(name, row["step"], value);
      }
    }
  }

  /// Returns the run's status.
  std::string_view queue_final_scores() {
    const Json summary =
        Json::parse(std::ifstream(tracked_.summary_file()), nullptr, /*allow_exceptions=*/false);
    if (!summary.contains("status")) return "FAILED";
    if (summary["status"] != "finished") return "KILLED";
    for (const auto& [name, value] : summary.items()) {
      if (is_saved_score(name)) run_->queue("final_" + name, summary.at("steps"), value);
      if (name.starts_with("base_")) run_->queue(name, 0, value);
    }
    return "FINISHED";
  }

  TrackedRun tracked_;
  Environment environment_;
  MlflowClient client_;
  std::optional<MlflowRun> run_;
  /// How much of the metrics file is queued or sent.
  std::uint64_t offset_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> ending_ = false, abandoned_ = false;
  std::future<std::string> result_;  // Last, as its thread uses all the others.
};

MlflowTracker::MlflowTracker(TrackedRun run, const Environment& environment, Heartbeat heartbeat)
    : heartbeat_(std::move(heartbeat)) {
  try {
    worker_ = std::make_unique<Worker>(std::move(run), environment);
  } catch (const Error& error) {
    spdlog::warn("report_to: nothing is sent to mlflow; {}", error.what());
  }
}

MlflowTracker::~MlflowTracker() {
  const std::string failure = worker_ ? worker_->finish(heartbeat_) : "";
  if (failure.empty()) return;
  spdlog::warn(
      "MLflow lacks some of the run ({}). The same command sends the rest, even after the run has "
      "finished",
      failure);
}

}  // namespace lockstep
