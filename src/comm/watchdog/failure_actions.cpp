#include "failure_actions.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace lockstep {

std::shared_ptr<void> FailureActions::add(std::function<void()> action) {
  const std::scoped_lock adding(registry_->mutex);
  const auto entry = registry_->actions.insert(registry_->actions.begin(), std::move(action));
  return {&*entry, [registry = registry_, entry](void*) {
            const std::scoped_lock removing(registry->mutex);
            registry->actions.erase(entry);
          }};
}

void FailureActions::run() {
  const std::scoped_lock lock(registry_->mutex);
  for (const auto& action : registry_->actions) {
    try {
      action();
    } catch (const std::exception& error) {
      spdlog::debug("while ending the job: {}", error.what());
    }
  }
}

}  // namespace lockstep
