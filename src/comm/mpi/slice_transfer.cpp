#include "slice_transfer.h"

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep {
namespace {

/// Small enough to sum a chunk while it is in the CPU cache and the next ones are in flight.
constexpr std::size_t kChunkFloats = std::size_t{1} << 16U;
constexpr std::size_t kChunksInFlight = 2;

std::size_t count_chunks(std::span<float> values) {
  return (values.size() + kChunkFloats - 1) / kChunkFloats;
}

std::span<float> chunk(std::span<float> values, std::size_t index) {
  values = values.subspan(index * kChunkFloats);
  return values.first(std::min(values.size(), kChunkFloats));
}

void add(float* __restrict sum, const float* __restrict term, std::size_t count) {
  // At -O2 a loop is vectorized only if its length is known. This one is memory-bound at any vector
  // width.
  constexpr std::size_t kBlock = 16;
  std::size_t at = 0;
  for (; at + kBlock <= count; at += kBlock) {
    for (std::size_t i = 0; i < kBlock; ++i) sum[at + i] += term[at + i];
  }
  for (; at < count; ++at) sum[at] += term[at];
}

}  // namespace

SliceTransfer::SliceTransfer(MPI_Comm communicator, Communicator::Wait wait)
    : communicator_(communicator),
      wait_(std::move(wait)),
      scratch_(kChunksInFlight * kChunkFloats) {
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
}

void SliceTransfer::reduce(const Slices& slices) {
  for (int distance = 1; distance < size_; ++distance) {
    const int to = neighbour(-distance);
    for (std::size_t i = 0; i < count_chunks(slices[to]); ++i) start_send(chunk(slices[to], i), to);
  }

  // Term t is chunk t / peers from peer t % peers, so each chunk of the sum also stays in the
  // cache.
  const std::size_t peers = size_ - 1;
  const std::size_t terms = count_chunks(slices[rank_]) * peers;
  const auto sum = [&](std::size_t term) { return chunk(slices[rank_], term / peers); };
  const auto receive_buffer = [&](std::size_t term) {
    return chunk(scratch_, term % kChunksInFlight).first(sum(term).size());
  };
  std::array<MPI_Request, kChunksInFlight> receives{};
  for (std::size_t term = 0, posted = 0; term < terms; ++term) {
    for (; posted < std::min(terms, term + kChunksInFlight); ++posted) {
      const int from = neighbour(1 + static_cast<int>(posted % peers));
      receives[posted % kChunksInFlight] = start_receive(receive_buffer(posted), from);
    }
    finish(receives[term % kChunksInFlight]);
    add(sum(term).data(), receive_buffer(term).data(), sum(term).size());
  }
  finish_all();
}

void SliceTransfer::gather(const Slices& slices) {
  const std::span<float> mine = slices[rank_];
  for (int distance = 1; distance < size_; ++distance) {
    const int to = neighbour(-distance);
    for (std::size_t i = 0; i < count_chunks(mine); ++i) start_send(chunk(mine, i), to);
  }
  for (int distance = 1; distance < size_; ++distance) {
    const int from = neighbour(distance);
    for (std::size_t i = 0; i < count_chunks(slices[from]); ++i) {
      requests_.push_back(start_receive(chunk(slices[from], i), from));
    }
  }
  finish_all();
}

void SliceTransfer::start_send(std::span<const float> values, int to) {
  check_mpi(MPI_Isend(values.data(), static_cast<int>(values.size()), MPI_FLOAT, to, 0,
                      communicator_, &requests_.emplace_back()));
}

MPI_Request SliceTransfer::start_receive(std::span<float> values, int from) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Irecv(values.data(), static_cast<int>(values.size()), MPI_FLOAT, from, 0,
                      communicator_, &request));
  return request;
}

void SliceTransfer::finish(MPI_Request& request) {
  wait_([&] { return is_complete(request); });
}

void SliceTransfer::finish_all() {
  for (MPI_Request& request : requests_) finish(request);
  requests_.clear();
}

}  // namespace lockstep
