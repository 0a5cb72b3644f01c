#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

namespace lockstep {

/// Callbacks to run before a failed job exits.
class FailureActions {
 public:
  /// The action stays registered while the handle lives. Destroying the handle waits for a `run` in
  /// progress, so that nothing the action uses is destroyed while it runs.
  [[nodiscard]] std::shared_ptr<void> add(std::function<void()> action);
  /// Runs the actions, newest first. One that throws does not stop the others.
  void run();

 private:
  struct Registry {
    std::mutex mutex;
    std::list<std::function<void()>> actions;
  };

  std::shared_ptr<Registry> registry_ = std::make_shared<Registry>();
};

}  // namespace lockstep
