// NCCL. Each rank checks its own calls, and none talks to another.
#include <nccl.h>

#include <algorithm>

#include "devices.h"
#include "memory.h"
#include "runtime.h"
#include "trace.h"

using namespace null_gpu;

// NCCL's header leaves it opaque.
struct ncclComm {  // NOLINT(readability-identifier-naming)
  int ranks, rank, device;
};

namespace {

constexpr std::string_view kId = "null GPU";

ncclResult_t note_call(std::string_view call) {
  tally("nccl", call);
  return ncclSuccess;
}

std::size_t size_of(ncclDataType_t type) {
  if (type == ncclInt64 || type == ncclUint64 || type == ncclFloat64) return 8;
  if (type == ncclInt32 || type == ncclUint32 || type == ncclFloat32) return 4;
  return type == ncclFloat16 || type == ncclBfloat16 ? 2 : 1;
}

/// `part` is this rank's share of `whole`, or for an all-reduce the other buffer.
ncclResult_t run(std::string_view call, const void* whole, const void* part, std::size_t part_bytes,
                 bool sharded, ncclComm_t communicator, cudaStream_t stream) {
  note_call(call);
  if (communicator == nullptr) return refuse(ncclInvalidArgument, call, "no communicator");
  if (device_of(stream) != communicator->device)
    return refuse(ncclInvalidUsage, call, "the stream is another device's");
  const std::size_t bytes = sharded ? part_bytes * communicator->ranks : part_bytes;
  if (!is_on_device(whole, bytes) || !is_on_device(part, part_bytes))
    return refuse(ncclInvalidArgument, call, "out of bounds");
  const std::uintptr_t first = address_of(whole);
  const bool overlap = address_of(part) < first + bytes && first < address_of(part) + part_bytes;
  if (overlap && address_of(part) != first + (sharded ? part_bytes * communicator->rank : 0))
    return refuse(ncclInvalidArgument, call, "the buffers overlap, but not in place");
  record("collective", call, static_cast<std::int64_t>(bytes));
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return note_call(__func__);
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess ? "no error" : "refused by the null GPU";
}

const char* ncclGetLastError(ncclComm_t) { return "The reason is on stderr"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  std::ranges::copy(kId, id->internal);
  return note_call(__func__);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t*) {
  if (!std::string_view(id.internal, sizeof id.internal).starts_with(kId))
    return refuse(ncclInvalidArgument, __func__, "ncclGetUniqueId did not make this id");
  if (rank < 0 || rank >= ranks) return refuse(ncclInvalidArgument, __func__, "no such rank");
  use_context();
  *communicator = new ncclComm{ranks, rank, current_device()};
  return note_call(__func__);
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(communicator, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  if (communicator == nullptr) return refuse(ncclInvalidArgument, __func__, "no communicator");
  *state = ncclSuccess;
  return note_call(__func__);
}

ncclResult_t ncclCommFinalize(ncclComm_t) { return note_call(__func__); }

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete communicator;
  return note_call(__func__);
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  delete communicator;
  return note_call(__func__);
}

ncclResult_t ncclGroupStart() { return note_call(__func__); }
ncclResult_t ncclGroupEnd() { return note_call(__func__); }

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t, ncclComm_t communicator, cudaStream_t stream) {
  return run(__func__, receive, send, count * size_of(type), false, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t, ncclComm_t communicator, cudaStream_t stream) {
  return run(__func__, send, receive, count * size_of(type), true, communicator, stream);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return run(__func__, receive, send, count * size_of(type), true, communicator, stream);
}
