#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "token_store.h"

namespace lockstep::data {

/// The tokens of a piece of text, or of some records.
struct TokenBatch {
  std::vector<TokenId> tokens;
  std::vector<StoreEntry> entries;
  /// For each entry, its label when that is not a number.
  std::vector<std::string> label_names;
  std::int64_t skipped = 0;
  /// The file and line of each record that is skipped because its prompt fills max_length.
  std::vector<std::pair<std::uint32_t, std::int64_t>> long_prompts;
};

/// Makes batches on worker threads and hands them over on the caller's, in the order of their
/// submission. Only a few are under way at a time, which bounds the memory.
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
  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest goes.
};

}  // namespace lockstep::data
