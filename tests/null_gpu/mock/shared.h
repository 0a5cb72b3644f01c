#pragma once

#include <mutex>

namespace null_gpu {

/// The process's one `State`, locked while this lives. It is made on first use and never
/// destroyed: libraries call CUDA before our constructors run and after our destructors.
template <class State>
class Shared {
 public:
  Shared() : lock_(instance().mutex) {}
  State* operator->() const { return &instance().state; }

 private:
  struct Instance {
    std::mutex mutex;
    State state;
  };

  static Instance& instance() {
    static auto* const only = new Instance;
    return *only;
  }

  std::scoped_lock<std::mutex> lock_;
};

}  // namespace null_gpu
