#include "batch_pipeline.h"

#include <algorithm>
#include <chrono>

namespace lockstep::data {

BatchPipeline::BatchPipeline(int threads, std::function<void(TokenBatch)> consume,
                             Heartbeat heartbeat)
    : threads_(std::max(threads, 1)),
      consume_(std::move(consume)),
      heartbeat_(std::move(heartbeat)) {}

void BatchPipeline::submit(std::function<TokenBatch()> make) {
  if (results_.size() >= 2 * threads_) consume_oldest();
  if (workers_.size() < threads_) {
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  const std::scoped_lock lock(mutex_);
  results_.push_back(waiting_.emplace_back(std::move(make)).get_future());
  submitted_.notify_one();
}

void BatchPipeline::drain() {
  while (!results_.empty()) consume_oldest();
}

void BatchPipeline::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!submitted_.wait(lock, stop, [this] { return !waiting_.empty(); })) return;
    std::packaged_task<TokenBatch()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
  }
}

void BatchPipeline::consume_oldest() {
  std::future<TokenBatch> result = std::move(results_.front());
  results_.pop_front();
  do {
    heartbeat_();
  } while (result.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready);
  consume_(result.get());
}

}  // namespace lockstep::data
