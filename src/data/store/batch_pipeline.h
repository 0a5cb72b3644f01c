#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "token_batch.h"

namespace lockstep::data {

/// Makes batches on worker threads and consumes them on the caller's thread, in the order of their
/// submission. Only a few are in flight at a time, which bounds the memory.
class BatchPipeline {
 public:
  BatchPipeline(int threads, std::function<void(TokenBatch)> consume, Heartbeat heartbeat);

  void submit(std::function<TokenBatch()> make);
  void drain();

 private:
  void work(const std::stop_token& stop);
  void consume_oldest();

  std::size_t threads_;
  std::function<void(TokenBatch)> consume_;
  Heartbeat heartbeat_;
  std::deque<std::future<TokenBatch>> results_;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<std::packaged_task<TokenBatch()>> waiting_;
  std::vector<std::jthread> workers_;  // Last, so that they are joined first.
};

}  // namespace lockstep::data
