#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "../cuda/arguments.h"
#include "lockstep/ops/detail/gradient_slot.h"
#include "lockstep/ops/dropout.h"

// Converts tensors to kernel arguments, and launches our CUDA kernels.

namespace lockstep::gpu {

/// Queues a kernel on the current stream. `operands` are the tensors that it reads or writes.
using Launcher = void(const kernels::Call& call, std::span<const at::Tensor> operands);

/// A CUDA build registers a launcher for CUDA. Tests add one that runs the kernels on the CPU.
void set_launcher(c10::DeviceType device, Launcher* launcher);
bool has_launcher(c10::DeviceType device);
Launcher launch_on_cuda;

kernels::Element element_of(at::ScalarType dtype);

/// Gives pointers for a kernel's arguments, and keeps their tensors alive. `pointer` and `matrix`
/// return null for an undefined tensor. Request a tensor twice if it is both read and written, so
/// that memory traffic is counted correctly.
class Launch {
 public:
  /// The tensor must be contiguous.
  template <class T>
  T* pointer(const at::Tensor& tensor) {
    return static_cast<T*>(pointer(tensor, c10::CppTypeToScalarType<T>::value));
  }
  void* pointer(const at::Tensor& tensor, at::ScalarType dtype);
  /// The tensor must be contiguous in all but its first dimension.
  kernels::Matrix matrix(const at::Tensor& tensor, at::ScalarType dtype);
  /// The tensor must be [rows, heads, head size], with contiguous heads.
  kernels::Rope::Heads heads(const at::Tensor& tensor, at::ScalarType dtype);
  kernels::Mask mask(const DropoutMask& mask);

  /// Copies a table to the device, where it stays as long as this object or a copy of it.
  template <class Entry>
  const Entry* table(const std::vector<Entry>& entries, at::Device device) {
    return static_cast<const Entry*>(upload_table(std::as_bytes(std::span(entries)), device));
  }

  /// LibTorch's profiler sees the launch under `name`, with these tensors as its inputs.
  void run(const char* name, const kernels::Call& call) const;

 private:
  void* use(const at::Tensor& tensor, at::ScalarType dtype);
  const void* upload_table(std::span<const std::byte> bytes, at::Device device);

  std::vector<at::Tensor> operands_;
};

/// A two-stage reduction over rows: a kernel writes rows of partial sums, and `finish` adds those
/// into the gradients, all in one launch.
class ColumnSums {
 public:
  explicit ColumnSums(std::int64_t partial_rows) : partial_rows_(static_cast<int>(partial_rows)) {}
  /// For a kernel with the layout of cuda/tiles.h, on that many rows.
  static ColumnSums of_tiles(std::int64_t rows);

  /// Allocates a slot's partial sums, or returns null if its gradient is not needed. Each row holds
  /// `folds` terms per element.
  float* partials(Launch& launch, const GradientSlot& slot, std::int64_t folds = 1);
  /// 0 if no slot is wanted.
  [[nodiscard]] int partial_rows() const { return jobs_.job_count > 0 ? partial_rows_ : 0; }
  void finish() const;

 private:
  int partial_rows_;
  Launch launch_;
  kernels::SumPartials jobs_{};
};

/// For a multi-tensor kernel: appends `count` chunks of the tensor to the chunk table.
void add_chunks(std::vector<kernels::Chunk>& chunks, std::size_t tensor, std::int64_t count);

inline int size_of(const at::Tensor& tensor, int dimension) {
  return static_cast<int>(tensor.size(dimension));
}

}  // namespace lockstep::gpu
