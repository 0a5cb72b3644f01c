#include "real_nccl.h"

#include <c10/cuda/CUDAStream.h>
#include <nccl.h>

#include <algorithm>
#include <utility>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

class RealNccl final : public NcclApi {
 public:
  RealNccl() = default;
  RealNccl(const RealNccl&) = delete;
  RealNccl& operator=(const RealNccl&) = delete;
  ~RealNccl() override { abort(); }

  [[nodiscard]] std::string version() const override {
    int code = 0;
    check(ncclGetVersion(&code));
    return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
  }

  std::string unique_id() override {
    ncclUniqueId id{};
    check(ncclGetUniqueId(&id));
    return {id.internal, sizeof id.internal};
  }

  void init(const std::string& id, int ranks, int rank) override {
    device_ = c10::cuda::current_device();
    ncclUniqueId unique{};
    std::copy_n(id.begin(), std::min(id.size(), sizeof unique.internal), unique.internal);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    // Only a non-blocking communicator can be aborted safely when a rank is lost.
    config.blocking = 0;
    check(ncclCommInitRankConfig(&communicator_, ranks, unique, rank, &config));
  }

  void all_reduce(const float* send, float* receive, std::size_t count,
                  c10::Stream stream) override {
    check(ncclAllReduce(send, receive, count, ncclFloat, ncclSum, communicator_, native(stream)));
  }

  void reduce_scatter(const float* send, float* receive, std::size_t count,
                      c10::Stream stream) override {
    check(
        ncclReduceScatter(send, receive, count, ncclFloat, ncclSum, communicator_, native(stream)));
  }

  void all_gather(const float* send, float* receive, std::size_t count,
                  c10::Stream stream) override {
    check(ncclAllGather(send, receive, count, ncclFloat, communicator_, native(stream)));
  }

  bool ready() override {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator_, &state));
    check(state);
    return state == ncclSuccess;
  }

  void finalize() override { check(ncclCommFinalize(communicator_)); }
  void destroy() override { check(ncclCommDestroy(std::exchange(communicator_, nullptr))); }
  void abort() noexcept override {
    if (communicator_ == nullptr) return;
    // This may be the watchdog's thread, which would otherwise make a context on GPU 0.
    cudaSetDevice(device_);
    ncclCommAbort(std::exchange(communicator_, nullptr));
  }

 private:
  static cudaStream_t native(c10::Stream stream) { return c10::cuda::CUDAStream(stream).stream(); }

  void check(ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    throw Error("NCCL: {}. {}", ncclGetErrorString(result), ncclGetLastError(communicator_));
  }

  ncclComm_t communicator_ = nullptr;
  c10::DeviceIndex device_ = 0;
};

}  // namespace

std::unique_ptr<NcclApi> make_real_nccl() { return std::make_unique<RealNccl>(); }

}  // namespace lockstep
