#include "trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>

#include "hooks.h"
#include "shared.h"

namespace null_gpu {
namespace {

thread_local std::int64_t thread_launches = 0;
std::atomic<void (*)()> step_callback = nullptr;

std::int64_t nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

std::int64_t number_from(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
}

template <class Value>
Value& entry(std::map<std::string, Value, std::less<>>& map, std::string_view key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map[std::string(key)];
}

class Trace {
 public:
  void append(std::string_view kind, std::string_view name, std::int64_t count,
              std::int64_t amount) {
    text_.append(kind).append("\t").append(name).append("\t");
    text_.append(std::to_string(count)).append("\t").append(std::to_string(amount)).append("\n");
  }

  void add(std::string_view kind, std::string_view name, std::int64_t count, std::int64_t amount) {
    Sum& sum = entry(entry(sums_, kind), name);
    sum.count += count;
    sum.amount += amount;
  }

  void end_step() {
    append("time", "wall", 1, nanoseconds(CLOCK_MONOTONIC) - wall_start_);
    append("time", "cpu", 1, nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start_);
    append_sums();
    append("step", "", 1, ++steps_);
    flush();
    // Exiting here avoids saving a large model.
    if (steps_ == number_from("NULL_GPU_LAST_STEP")) std::_Exit(0);
    wall_start_ = nanoseconds(CLOCK_MONOTONIC);
    cpu_start_ = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  }

  void append_sums() {
    for (auto& [kind, names] : sums_) {
      for (auto& [name, sum] : names) {
        if (sum.count > 0) append(kind, name, sum.count, sum.amount);
        sum = {};
      }
    }
  }

  void flush() {
    const char* folder = std::getenv("NULL_GPU_TRACE");
    // A forked child has a copy of its parent's lines.
    if (folder != nullptr && !text_.empty() && getpid() == process_) write_to(folder);
    text_.clear();
  }

 private:
  struct Sum {
    std::int64_t count = 0, amount = 0;
  };

  void write_to(const std::string& folder) const {
    const std::string path = folder + "/" + std::to_string(number_from("OMPI_COMM_WORLD_RANK")) +
                             "-" + std::to_string(process_) + ".tsv";
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0 || write(file, text_.data(), text_.size()) != std::ssize(text_)) {
      std::perror(("null GPU: " + path).c_str());
      std::_Exit(2);
    }
    close(file);
  }

  std::string text_;
  std::map<std::string, std::map<std::string, Sum, std::less<>>, std::less<>> sums_;
  std::int64_t steps_ = 0;
  std::int64_t wall_start_ = nanoseconds(CLOCK_MONOTONIC);
  std::int64_t cpu_start_ = 0;
  pid_t process_ = getpid();
};

[[gnu::destructor]] void finish_trace() {
  const Shared<Trace> trace;
  trace->append_sums();
  trace->flush();
}

}  // namespace

void record(std::string_view kind, std::string_view name, std::int64_t amount) {
  Shared<Trace>()->append(kind, name, 1, amount);
}

void tally(std::string_view kind, std::string_view name, std::int64_t amount) {
  Shared<Trace>()->add(kind, name, 1, amount);
}

void note_launch(std::string_view kind, std::string_view name, std::int64_t amount) {
  ++thread_launches;
  tally(kind, name, amount);
}

void note_blocking(std::string_view call) { tally("blocking", call); }

void note_refusal(std::string_view call, std::string_view reason) {
  const std::string text = std::string(call).append(": ").append(reason);
  std::fprintf(stderr, "null GPU: refused %s\n", text.c_str());
  const Shared<Trace> trace;
  trace->append("refused", text, 1, 0);
  // The caller may well abort.
  trace->flush();
}

}  // namespace null_gpu

using namespace null_gpu;

void null_gpu_end_step() {
  if (const auto callback = step_callback.load()) callback();
  Shared<Trace>()->end_step();
}

void null_gpu_on_step(void (*callback)()) { step_callback = callback; }

std::int64_t null_gpu_thread_launches() { return thread_launches; }

void null_gpu_tally(const char* kind, const char* name, std::int64_t count, std::int64_t amount) {
  Shared<Trace>()->add(kind, name, count, amount);
}
