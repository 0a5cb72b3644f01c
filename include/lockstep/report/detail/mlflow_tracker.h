#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lockstep/base/environment.h"
#include "lockstep/base/files.h"

namespace lockstep {

struct TrackedRun {
  /// The same for every launch of a run. It finds the run on the server again.
  std::string id;
  std::string name;
  std::map<std::string, std::string> settings;
  /// Where these are now. The tracker's thread calls them.
  std::function<fs::path()> metrics_file, summary_file;
  /// It was finished before this launch.
  bool is_finished = false;
};

/// Copies a run's log to the MLflow server that the environment names, on a thread of its own. It
/// sends what the server lacks, so it makes up for lost requests and earlier launches. Whatever
/// goes wrong is a warning.
class MlflowTracker {
 public:
  MlflowTracker(TrackedRun run, const Environment& environment, Heartbeat heartbeat);
  MlflowTracker(const MlflowTracker&) = delete;
  MlflowTracker& operator=(const MlflowTracker&) = delete;
  /// Ends the run as its summary says, or as failed if it has none. It waits only briefly for a
  /// slow server.
  ~MlflowTracker();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
  Heartbeat heartbeat_;
};

}  // namespace lockstep
