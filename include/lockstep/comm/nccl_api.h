#pragma once

#include <c10/core/Stream.h>

#include <cstddef>
#include <string>

namespace lockstep {

class World;

/// One non-blocking NCCL communicator, call for call. It holds no logic, so that a test double can
/// stand in for all that needs a GPU. Failures throw Error.
class NcclApi {
 public:
  virtual ~NcclApi() = default;

  [[nodiscard]] virtual std::string version() const = 0;
  virtual std::string unique_id() = 0;
  virtual void init(const std::string& id, int ranks, int rank) = 0;

  virtual void all_reduce(const float* send, float* receive, std::size_t count,
                          c10::Stream stream) = 0;
  /// In these two, `count` is per rank.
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

/// Rank 0 makes the id that names a communicator, and broadcasts it over MPI.
std::string share_nccl_id(World& world, NcclApi& nccl);

}  // namespace lockstep
