#pragma once

#include <c10/core/Stream.h>

#include <cstddef>
#include <string>

namespace lockstep {

class World;

/// A thin wrapper around one non-blocking NCCL communicator. It holds no logic, so that tests
/// without a GPU can replace it with a mock. Failures throw Error.
class NcclApi {
 public:
  virtual ~NcclApi() = default;

  [[nodiscard]] virtual std::string version() const = 0;
  virtual std::string unique_id() = 0;
  virtual void init(const std::string& id, int ranks, int rank) = 0;

  virtual void all_reduce(const float* send, float* receive, std::size_t count,
                          c10::Stream stream) = 0;
  /// For reduce-scatter and all-gather, `count` is per rank.
  virtual void reduce_scatter(const float* send, float* receive, std::size_t count,
                              c10::Stream stream) = 0;
  virtual void all_gather(const float* send, float* receive, std::size_t count,
                          c10::Stream stream) = 0;

  /// False while the last call is still in progress. Throws once the communicator has failed.
  virtual bool ready() = 0;
  virtual void finalize() = 0;
  virtual void destroy() = 0;
  virtual void abort() noexcept = 0;
};

/// Rank 0 creates the ncclUniqueId and broadcasts it over MPI.
std::string share_nccl_id(World& world, NcclApi& nccl);

}  // namespace lockstep
