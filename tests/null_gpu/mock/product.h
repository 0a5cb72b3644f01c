#pragma once

#include <cublas_v2.h>

#include <cstdint>
#include <string_view>

namespace null_gpu {

/// Column-major, as cuBLAS has it.
struct Matrix {
  const void* data;
  cudaDataType type;
  std::int64_t rows, columns, leading;
  std::int64_t batch_stride = 0;
};

struct Product {
  Matrix a, b, c;
  cublasOperation_t on_a, on_b;
  cublasComputeType_t compute;
  std::int64_t batches = 1;
};

/// 0 for a type that the mock does not know.
std::int64_t element_bytes(cudaDataType type);

/// Checks shapes, types and bounds, and counts the matmul with its FLOPs.
cublasStatus_t multiply(std::string_view call, const Product& product);

}  // namespace null_gpu
