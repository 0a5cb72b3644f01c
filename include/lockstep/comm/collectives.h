#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <memory>
#include <string>

#include "lockstep/comm/nccl_api.h"
#include "lockstep/comm/world.h"

namespace lockstep {

/// In-place operations on flat fp32 tensors, which all ranks start in the same order. Each runs
/// after the work queued on the device so far, and beside the work queued later: leave its tensor
/// alone until `join`.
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
};

std::unique_ptr<Collectives> make_mpi_collectives(World& world);

/// For a job of one GPU.
std::unique_ptr<Collectives> make_solo_collectives();

/// Throws Error if the communicator is not up within `patience`.
std::unique_ptr<Collectives> make_nccl_collectives(World& world, c10::Device device,
                                                   std::unique_ptr<NcclApi> nccl,
                                                   std::chrono::duration<double> patience);

/// Sums that many floats across the ranks, checks the result, and returns the seconds it took.
double time_all_reduce(World& world, Collectives& collectives, c10::Device device,
                       std::int64_t floats, std::chrono::duration<double> patience);

}  // namespace lockstep
