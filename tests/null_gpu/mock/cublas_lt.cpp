// cuBLASLt, which ATen calls for a matmul with a bias.
#include <cublasLt.h>

#include <cstring>

#include "memory.h"
#include "product.h"
#include "trace.h"

using namespace null_gpu;

namespace {

struct Layout {
  Matrix matrix;
  std::int32_t batches = 1;
};

struct Description {
  cublasComputeType_t compute;
  cublasOperation_t on_a = CUBLAS_OP_N, on_b = CUBLAS_OP_N;
  const void* bias = nullptr;
};

Layout* open(cublasLtMatrixLayout_t layout) { return reinterpret_cast<Layout*>(layout); }
Description* open(cublasLtMatmulDesc_t description) {
  return reinterpret_cast<Description*>(description);
}

Matrix matrix_at(const void* data, cublasLtMatrixLayout_t layout) {
  Matrix matrix = open(layout)->matrix;
  matrix.data = data;
  return matrix;
}

template <class Value>
cublasStatus_t set(Value& attribute, const void* value, std::size_t bytes) {
  if (bytes != sizeof(Value))
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "a cuBLASLt attribute", "it has another size");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(new Layout{
      {nullptr, type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading}});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete open(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return set(open(layout)->batches, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return set(open(layout)->matrix.batch_stride, value, bytes);
  return refuse(CUBLAS_STATUS_NOT_SUPPORTED, __func__,
                std::to_string(attribute) + " is not mocked");
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t compute, cudaDataType_t) {
  *description = reinterpret_cast<cublasLtMatmulDesc_t>(new Description{compute});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  delete open(description);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  Description& known = *open(description);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return set(known.on_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return set(known.on_b, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return set(known.bias, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// Preferences only narrow the choice of an algorithm, and there is one.
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = new cublasLtMatmulPreferenceOpaque_t{};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  delete preference;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, size_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  results[0] = {};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t description, const void*,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void*, const void*,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t*, void* workspace, size_t workspace_bytes,
                              cudaStream_t) {
  const Description& known = *open(description);
  const Matrix result = matrix_at(d, d_layout);
  const std::int64_t bias_bytes =
      known.bias != nullptr ? result.rows * element_bytes(result.type) : 0;
  if (!is_on_device(workspace, workspace_bytes) || !is_on_device(known.bias, bias_bytes))
    return refuse(CUBLAS_STATUS_INVALID_VALUE, __func__, "the workspace or bias is out of bounds");
  return multiply(__func__, {matrix_at(a, a_layout), matrix_at(b, b_layout), result, known.on_a,
                             known.on_b, known.compute, open(d_layout)->batches});
}
