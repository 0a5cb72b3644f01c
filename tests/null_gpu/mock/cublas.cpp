// cuBLAS: the real-valued matmuls that ATen calls.
#include "devices.h"
#include "memory.h"
#include "product.h"
#include "trace.h"

using namespace null_gpu;

// cuBLAS's headers leave it opaque.
struct cublasContext {  // NOLINT(readability-identifier-naming)
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_HOST;
};

namespace {

/// An operand whose shape is given after any transpose.
Matrix stored(const void* data, cudaDataType type, cublasOperation_t operation, int rows,
              int columns, int leading, long long stride) {
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  return {data, type, rows, columns, leading, stride};
}

cublasComputeType_t compute_type(cublasHandle_t handle, cublasComputeType_t asked) {
  const bool tf32 = (handle->math & 0xfU) == CUBLAS_TF32_TENSOR_OP_MATH;
  return asked == CUBLAS_COMPUTE_32F && tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : asked;
}

cublasComputeType_t natural_compute_type(cudaDataType type) {
  return type == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
}

/// A vector is a matrix of one row.
cublasStatus_t gemv(cudaDataType type, cublasOperation_t on_a, int m, int n, const void* a, int lda,
                    const void* x, int x_step, const void* y, int y_step) {
  const bool plain = on_a == CUBLAS_OP_N;
  return multiply("cublas gemv", {.a = {x, type, 1, plain ? n : m, x_step},
                                  .b = {a, type, m, n, lda},
                                  .c = {y, type, 1, plain ? m : n, y_step},
                                  .on_a = CUBLAS_OP_N,
                                  .on_b = plain ? CUBLAS_OP_T : CUBLAS_OP_N,
                                  .compute = natural_compute_type(type)});
}

cublasStatus_t dot(cublasHandle_t handle, cudaDataType type, int n, const void* x, int x_step,
                   const void* y, int y_step, void* result) {
  if (handle->pointers != CUBLAS_POINTER_MODE_DEVICE)
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cublas dot", "a result on the host is not mocked");
  // A step of 0 repeats one element.
  if (x_step == 0 || y_step == 0) n = std::min(n, 1);
  return gemv(type, CUBLAS_OP_N, 1, n, x, std::max(x_step, 1), y, std::max(y_step, 1), result, 1);
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  use_context();
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t) {
  return handle != nullptr ? CUBLAS_STATUS_SUCCESS
                           : refuse(CUBLAS_STATUS_NOT_INITIALIZED, __func__, "no handle");
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void* workspace, size_t bytes) {
  if (address_of(workspace) % 256 == 0 && is_on_device(workspace, bytes))
    return CUBLAS_STATUS_SUCCESS;
  return refuse(CUBLAS_STATUS_INVALID_VALUE, __func__, "misaligned or out of bounds");
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  *mode = handle->math;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  handle->pointers = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode) {
  *mode = handle->pointers;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,
    const void*, const void* a, cudaDataType a_type, int lda, long long a_stride, const void* b,
    cudaDataType b_type, int ldb, long long b_stride, const void*, void* c, cudaDataType c_type,
    int ldc, long long c_stride, int batches, cublasComputeType_t compute, cublasGemmAlgo_t) {
  return multiply("cublas gemm", {stored(a, a_type, on_a, m, k, lda, a_stride),
                                  stored(b, b_type, on_b, k, n, ldb, b_stride),
                                  stored(c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride), on_a, on_b,
                                  compute_type(handle, compute), batches});
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, on_a, on_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                    b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                             int m, int n, int k, const float* alpha, const void* a,
                             cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                             int ldb, const float* beta, void* c, cudaDataType c_type, int ldc) {
  return cublasGemmEx(handle, on_a, on_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c,
                      c_type, ldc, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

// Each of these comes for float and for double.
#define NULL_GPU_PRODUCTS(gemm_name, batched_name, gemv_name, dot_name, Real, type)                \
  cublasStatus_t batched_name(                                                                     \
      cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,  \
      const Real* alpha, const Real* a, int lda, long long a_stride, const Real* b, int ldb,       \
      long long b_stride, const Real* beta, Real c[], int ldc, long long c_stride, int batches) {  \
    return cublasGemmStridedBatchedEx(handle, on_a, on_b, m, n, k, alpha, a, type, lda, a_stride,  \
                                      b, type, ldb, b_stride, beta, c, type, ldc, c_stride,        \
                                      batches, natural_compute_type(type), CUBLAS_GEMM_DEFAULT);   \
  }                                                                                                \
  cublasStatus_t gemm_name(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,  \
                           int m, int n, int k, const Real* alpha, const Real* a, int lda,         \
                           const Real* b, int ldb, const Real* beta, Real c[], int ldc) {          \
    return batched_name(handle, on_a, on_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, \
                        1);                                                                        \
  }                                                                                                \
  cublasStatus_t gemv_name(cublasHandle_t, cublasOperation_t on_a, int m, int n, const Real*,      \
                           const Real* a, int lda, const Real* x, int x_step, const Real*,         \
                           Real y[], int y_step) {                                                 \
    return gemv(type, on_a, m, n, a, lda, x, x_step, y, y_step);                                   \
  }                                                                                                \
  cublasStatus_t dot_name(cublasHandle_t handle, int n, const Real* x, int x_step, const Real* y,  \
                          int y_step, Real result[]) {                                             \
    return dot(handle, type, n, x, x_step, y, y_step, result);                                     \
  }

NULL_GPU_PRODUCTS(cublasSgemm, cublasSgemmStridedBatched, cublasSgemv, cublasSdot, float,
                  CUDA_R_32F)
NULL_GPU_PRODUCTS(cublasDgemm, cublasDgemmStridedBatched, cublasDgemv, cublasDdot, double,
                  CUDA_R_64F)

cublasStatus_t cublasDotEx(cublasHandle_t handle, int n, const void* x, cudaDataType x_type,
                           int x_step, const void* y, cudaDataType y_type, int y_step, void* result,
                           cudaDataType result_type, cudaDataType) {
  if (y_type != x_type || result_type != x_type)
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, __func__, "these types do not mix");
  return dot(handle, x_type, n, x, x_step, y, y_step, result);
}
