#include "product.h"

#include <algorithm>
#include <utility>

#include "devices.h"
#include "memory.h"
#include "trace.h"

namespace null_gpu {
namespace {

std::pair<std::int64_t, std::int64_t> shape_of(const Matrix& matrix, cublasOperation_t operation) {
  if (operation == CUBLAS_OP_N) return {matrix.rows, matrix.columns};
  return {matrix.columns, matrix.rows};
}

/// The precision that the matmul runs in. Empty if cuBLAS has no such combination of types.
std::string_view precision_of(const Product& p) {
  const cudaDataType type = p.a.type;
  if (p.b.type != type) return {};
  if (type == CUDA_R_64F) return p.c.type == type && p.compute == CUBLAS_COMPUTE_64F ? "fp64" : "";
  if (p.compute == CUBLAS_COMPUTE_16F) return type == CUDA_R_16F && p.c.type == type ? "fp16" : "";
  const bool tf32 = p.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (p.compute != CUBLAS_COMPUTE_32F && !tf32) return {};
  if (p.c.type != type && p.c.type != CUDA_R_32F) return {};
  if (type == CUDA_R_32F) return tf32 ? "tf32" : "fp32";
  if (type == CUDA_R_16F) return "fp16";
  return type == CUDA_R_16BF ? "bf16" : "";
}

std::string_view find_fault(const Matrix& matrix, std::int64_t batches) {
  if (matrix.rows < 0 || matrix.columns < 0 || batches < 0) return "a negative size";
  if (matrix.leading < std::max<std::int64_t>(1, matrix.rows))
    return "a leading dimension is too small";
  if (matrix.rows == 0 || matrix.columns == 0 || batches == 0) return {};
  const std::int64_t size = element_bytes(matrix.type);
  if (address_of(matrix.data) % size != 0) return "a matrix is misaligned";
  const std::int64_t elements =
      ((batches - 1) * matrix.batch_stride) + ((matrix.columns - 1) * matrix.leading) + matrix.rows;
  return is_on_device(matrix.data, elements * size) ? "" : "a matrix is out of bounds";
}

}  // namespace

std::int64_t element_bytes(cudaDataType type) {
  if (type == CUDA_R_64F) return 8;
  if (type == CUDA_R_32F) return 4;
  return type == CUDA_R_16F || type == CUDA_R_16BF ? 2 : 0;
}

cublasStatus_t multiply(std::string_view call, const Product& product) {
  use_context();
  const std::string_view precision = precision_of(product);
  if (precision.empty()) return refuse(CUBLAS_STATUS_NOT_SUPPORTED, call, "these types do not mix");
  for (const Matrix& matrix : {product.a, product.b, product.c}) {
    if (const std::string_view fault = find_fault(matrix, product.batches); !fault.empty())
      return refuse(CUBLAS_STATUS_INVALID_VALUE, call, fault);
  }
  const auto [m, k] = shape_of(product.a, product.on_a);
  const auto [depth, n] = shape_of(product.b, product.on_b);
  if (k != depth || m != product.c.rows || n != product.c.columns)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, call, "the shapes do not fit");
  note_launch("product", precision, 2 * m * n * k * product.batches);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace null_gpu
