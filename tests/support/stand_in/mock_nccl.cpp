#include <mpi.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <vector>

#include "lockstep/base/error.h"
#include "stand_in.h"
#include "timeline.h"

namespace lockstep::stand_in {
namespace {

/// Moves the data over MPI, and checks that the caller follows NCCL's rules.
class MockNccl final : public NcclApi {
 public:
  MockNccl() = default;
  MockNccl(const MockNccl&) = delete;
  MockNccl& operator=(const MockNccl&) = delete;
  ~MockNccl() override {
    if (state_ == State::kOpen || state_ == State::kFinalized)
      violation("a communicator is neither destroyed nor aborted");
  }

  [[nodiscard]] std::string version() const override { return "mock"; }
  std::string unique_id() override {
    // Contains NUL bytes, like a real ID.
    std::string id = std::to_string(::getpid());
    id.resize(128);
    return id;
  }

  void init(const std::string& id, int ranks, int rank) override {
    ranks_ = ranks;
    rank_ = rank;
    move(State::kNew, State::kOpen);
    if (id.size() != 128) violation("the id is cut short");
    require_same({std::stoll(id), ranks}, "the id");
    Timeline::instance().launch_pending = true;
  }

  void all_reduce(const float* send, float* receive, std::size_t count,
                  c10::Stream stream) override {
    if (send != receive) violation("all-reduce is not in place");
    queue(0, {receive, count}, stream, [=] { sum({receive, count}); });
  }

  void reduce_scatter(const float* send, float* receive, std::size_t count,
                      c10::Stream stream) override {
    if (receive != send + (rank_ * count))
      violation("reduce-scatter's output is not at its rank's offset");
    queue(1, {send, count * ranks_}, stream, [=, this] {
      std::vector<float> all(send, send + (count * ranks_));
      sum(all);
      std::copy_n(all.data() + (rank_ * count), count, receive);
    });
  }

  void all_gather(const float* send, float* receive, std::size_t count,
                  c10::Stream stream) override {
    if (send != receive + (rank_ * count))
      violation("all-gather's input is not at its rank's offset");
    queue(2, {receive, count * ranks_}, stream, [=] {
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, receive, static_cast<int>(count), MPI_FLOAT,
                    MPI_COMM_WORLD);
    });
  }

  bool ready() override {
    Timeline& timeline = Timeline::instance();
    if (has_fault("peer") && timeline.counts.collectives > 0)
      throw Error("NCCL: unhandled cuda error");
    if (has_fault("network") && timeline.counts.collectives > 30)
      throw Error("NCCL: remote process exited");
    // Every call reports "in progress" the first time that it is polled.
    timeline.launch_pending = timeline.launch_pending && (has_fault("start") || ++polls_ % 2 == 1);
    return !timeline.launch_pending;
  }

  void finalize() override { move(State::kOpen, State::kFinalized); }
  void destroy() override { move(State::kFinalized, State::kGone); }
  void abort() noexcept override {
    state_ = State::kGone;
    std::fprintf(stderr, "stand-in: rank %d aborted its communicator\n", rank_);
  }

 private:
  enum class State { kNew, kOpen, kFinalized, kGone };

  void move(State from, State to) {
    if (std::exchange(state_, to) != from) violation("a communicator is used out of order");
  }

  static void sum(std::span<float> values) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  }

  void require_same(std::array<std::int64_t, 2> mine, const std::string& what) const {
    std::array<std::int64_t, 2> first = mine;
    if (ranks_ > 1) MPI_Bcast(first.data(), 2, MPI_INT64_T, 0, MPI_COMM_WORLD);
    if (first != mine) violation("the ranks differ in " + what);
  }

  void queue(int kind, std::span<const float> all, c10::Stream stream,
             const std::function<void()>& run) {
    move(State::kOpen, State::kOpen);
    Timeline::instance().queue_collective(stream.id(), std::as_bytes(all), [=, this] {
      require_same({kind, std::ssize(all)}, "the order or the counts of their collectives");
      if (ranks_ > 1) run();
    });
  }

  State state_ = State::kNew;
  int ranks_ = 1, rank_ = 0, polls_ = 0;
};

}  // namespace

std::unique_ptr<NcclApi> make_mock_nccl() { return std::make_unique<MockNccl>(); }

}  // namespace lockstep::stand_in
