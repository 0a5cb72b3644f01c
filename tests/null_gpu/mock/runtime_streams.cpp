// The CUDA runtime: streams and events. All work is done as soon as it is queued.
#include <chrono>
#include <optional>

#include "devices.h"
#include "runtime.h"
#include "trace.h"

using namespace null_gpu;

// CUDA's headers leave these two opaque.
struct CUstream_st {  // NOLINT(readability-identifier-naming)
  int device;
  int priority;
};

struct CUevent_st {  // NOLINT(readability-identifier-naming)
  int device;
  bool timed;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

namespace {

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaError_t block(std::string_view call) {
  note_blocking(call);
  return cudaSuccess;
}

}  // namespace

int null_gpu::device_of(cudaStream_t stream) {
  return is_default(stream) ? current_device() : stream->device;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  use_context();
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int priority) {
  use_context();
  *stream = new CUstream_st{current_device(), priority};
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (is_default(stream)) return fail(cudaErrorInvalidResourceHandle, __func__, "a default stream");
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  *priority = is_default(stream) ? 0 : stream->priority;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  use_context(device_of(stream));
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  if (event == nullptr) return fail(cudaErrorInvalidResourceHandle, __func__, "no event");
  return cudaStreamQuery(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  use_context(device_of(stream));
  return block(__func__);
}

cudaError_t cudaDeviceSynchronize() {
  use_context();
  return block(__func__);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaStreamQuery(stream);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData**,
#endif
                                     size_t*) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode own = cudaStreamCaptureModeGlobal;
  std::swap(own, *mode);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  use_context();
  *event = new CUevent_st{current_device(), (flags & unsigned{cudaEventDisableTiming}) == 0, {}};
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event == nullptr || event->device != device_of(stream))
    return fail(cudaErrorInvalidResourceHandle, __func__, "the event is not the stream's device's");
  event->recorded = std::chrono::steady_clock::now();
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return event != nullptr ? cudaSuccess
                          : fail(cudaErrorInvalidResourceHandle, __func__, "no event");
}

cudaError_t cudaEventSynchronize(cudaEvent_t) { return block(__func__); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (const CUevent_st* event : {start, end}) {
    if (event == nullptr || !event->timed || !event->recorded)
      return fail(cudaErrorInvalidResourceHandle, __func__, "an event has no time");
  }
  *milliseconds =
      std::chrono::duration<float, std::milli>(*end->recorded - *start->recorded).count();
  return cudaSuccess;
}
