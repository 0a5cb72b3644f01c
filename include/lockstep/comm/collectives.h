#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "lockstep/comm/nccl_api.h"
#include "lockstep/comm/world.h"

namespace lockstep {

/// Asynchronous in-place collectives on flat fp32 tensors. All ranks must start them in the same
/// order. Each runs after the work already queued on the device and overlaps with later work, so do
/// not touch its tensor until `join`.
class Collectives {
 public:
  virtual ~Collectives() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  virtual void all_reduce(const at::Tensor& values) = 0;
  /// `values` is one equal slice per rank. This rank's slice becomes the sum over ranks.
  virtual void reduce_scatter(const at::Tensor& values) = 0;
  virtual void all_gather(const at::Tensor& values) = 0;
  /// Later work on the device sees the results. On a GPU this does not block the host.
  virtual void join() = 0;
  /// Throws if an operation has failed since it was started.
  virtual void check() = 0;
  /// Returns a function that is like `join`, but may wait only for the operations started so far.
  virtual std::function<void()> mark() {
    return [this] { join(); };
  }
};

std::unique_ptr<Collectives> make_mpi_collectives(World& world);

/// No-op collectives for a single-GPU job.
std::unique_ptr<Collectives> make_solo_collectives();

/// Throws Error if the communicator is not initialized within the timeout `patience`.
std::unique_ptr<Collectives> make_nccl_collectives(World& world, c10::Device device,
                                                   std::unique_ptr<NcclApi> nccl,
                                                   std::chrono::duration<double> patience);

/// All-reduces `floats` values, checks the sum, and returns the seconds it took. `patience` is the
/// timeout.
double time_all_reduce(World& world, Collectives& collectives, c10::Device device,
                       std::int64_t floats, std::chrono::duration<double> patience);

}  // namespace lockstep
