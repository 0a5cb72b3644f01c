#pragma once

#include <cstdint>
#include <map>

#include "lockstep/report/detail/mlflow_tracker.h"
#include "mlflow_client.h"

namespace lockstep {

/// A run on the server, and which of its metrics the server has. Any call that throws may be made
/// again.
class MlflowRun {
 public:
  /// Finds the run, or else creates it, and sends its settings.
  MlflowRun(MlflowClient& client, const TrackedRun& run, const Environment& environment);

  [[nodiscard]] std::string link() const;

  /// Does nothing if the metric has a value for this step or a later one.
  void queue(std::string name, std::int64_t step, const nlohmann::json& value);
  [[nodiscard]] bool has_full_batch() const;
  /// False if nothing was queued.
  bool send_batch();
  void end(std::string_view status);

 private:
  using Json = nlohmann::json;

  void send_settings(const TrackedRun& run, const Json& data, Json tags);

  MlflowClient* client_;
  std::string run_id_, experiment_id_;
  /// Then its settings and its end stay as they are.
  bool was_finished_ = false;
  std::map<std::string, std::int64_t> last_steps_;
  Json::array_t queued_;
};

}  // namespace lockstep
