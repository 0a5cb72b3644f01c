#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

namespace lockstep {

/// What has to be done before a failed job exits.
class FailureActions {
 public:
  /// The action stays while the handle lives. Dropping the handle waits for a run under way, so
  /// that nothing the action uses is destroyed beneath it.
  [[nodiscard]] std::shared_ptr<void> add(std::function<void()> action);
  /// Newest first. One that throws does not hold back the others.
  void run();

 private:
  struct Registry {
    std::mutex mutex;
    std::list<std::function<void()>> actions;
  };

  std::shared_ptr<Registry> registry_ = std::make_shared<Registry>();
};

}  // namespace lockstep
