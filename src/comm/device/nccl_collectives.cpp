#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <exception>
#include <mutex>
#include <vector>

#include "deadline.h"
#include "lockstep/comm/collectives.h"

namespace lockstep {
namespace {

/// Runs NCCL on a dedicated stream, synchronized with the compute stream by an event each way.
class NcclCollectives final : public Collectives {
 public:
  NcclCollectives(World& world, c10::Device device, std::unique_ptr<NcclApi> nccl)
      : world_(&world),
        streams_(device.type()),
        stream_(streams_.getStreamFromGlobalPool(device, /*isHighPriority=*/true)),
        nccl_(std::move(nccl)),
        abort_on_failure_(world.on_failure([this] { abort(); })) {}
  NcclCollectives(const NcclCollectives&) = delete;
  NcclCollectives& operator=(const NcclCollectives&) = delete;

  ~NcclCollectives() override {
    // ncclCommFinalize waits for the other ranks, which never call it if this rank has failed.
    if (std::uncaught_exceptions() > 0) {
      abort();
      return;
    }
    try {
      call([](NcclApi& nccl) { nccl.finalize(); });
      world_->wait_until([this] { return ready(); });
      call([](NcclApi& nccl) { nccl.destroy(); });
    } catch (const std::exception&) {
      abort();
    }
  }

  void connect(std::chrono::duration<double> timeout) {
    const std::string id = share_nccl_id(*world_, *nccl_);
    call([&](NcclApi& nccl) { nccl.init(id, world_->size(), world_->rank()); });
    wait_with_timeout(*world_, timeout, "NCCL's start-up", [this] { return ready(); });
  }

  [[nodiscard]] std::string name() const override { return "NCCL " + nccl_->version(); }

  void all_reduce(const at::Tensor& values) override {
    auto* all = values.data_ptr<float>();
    start(values, [&](NcclApi& nccl) { nccl.all_reduce(all, all, values.numel(), stream_); });
  }

  void reduce_scatter(const at::Tensor& values) override {
    const Slices s = slices(values);
    start(values, [&](NcclApi& nccl) { nccl.reduce_scatter(s.all, s.mine, s.count, stream_); });
  }

  void all_gather(const at::Tensor& values) override {
    const Slices s = slices(values);
    start(values, [&](NcclApi& nccl) { nccl.all_gather(s.mine, s.all, s.count, stream_); });
  }

  void join() override {
    wait_until_enqueued();
    fence(stream_, compute_stream());
    // Safe to free: the caching allocator tracks only the compute stream, which now waits for the
    // NCCL stream.
    in_use_.clear();
  }

  void check() override { ready(); }

  std::function<void()> mark() override {
    wait_until_enqueued();
    const auto event = std::make_shared<c10::Event>(stream_.device_type());
    event->record(stream_);
    return [this, event] { event->block(compute_stream()); };
  }

 private:
  struct Slices {
    float *all, *mine;
    std::size_t count;
  };

  [[nodiscard]] Slices slices(const at::Tensor& values) const {
    TORCH_CHECK(values.numel() % world_->size() == 0, "a bucket must divide among the ranks");
    const std::size_t count = values.numel() / world_->size();
    auto* all = values.data_ptr<float>();
    return {all, all + (count * world_->rank()), count};
  }

  [[nodiscard]] c10::Stream compute_stream() const { return streams_.getStream(stream_.device()); }

  static void fence(c10::Stream before, c10::Stream after) {
    c10::Event event(before.device_type());
    event.record(before);
    event.block(after);
  }

  void start(const at::Tensor& values, const std::function<void(NcclApi&)>& operation) {
    wait_until_enqueued();
    fence(compute_stream(), stream_);
    in_use_.push_back(values);
    call(operation);
  }

  /// A non-blocking NCCL call may return before its kernel is enqueued. Until then, neither the
  /// communicator nor the stream may be used: an event would be recorded ahead of the kernel.
  void wait_until_enqueued() {
    if (!ready()) world_->wait_until([this] { return ready(); });
  }

  bool ready() {
    bool result = false;
    call([&](NcclApi& nccl) { result = nccl.ready(); });
    return result;
  }

  /// The lock keeps the watchdog's thread from aborting while this one is inside NCCL.
  void call(const std::function<void(NcclApi&)>& operation) {
    const std::scoped_lock lock(mutex_);
    if (aborted_) throw Error("the NCCL communicator was aborted");
    operation(*nccl_);
  }

  void abort() noexcept {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(aborted_, true)) nccl_->abort();
  }

  World* world_;
  c10::impl::VirtualGuardImpl streams_;
  c10::Stream stream_;
  std::vector<at::Tensor> in_use_;
  std::mutex mutex_;
  bool aborted_ = false;
  std::unique_ptr<NcclApi> nccl_;
  std::shared_ptr<void> abort_on_failure_;
};

}  // namespace

std::string share_nccl_id(World& world, NcclApi& nccl) {
  std::string id = world.is_root() ? nccl.unique_id() : "";
  world.broadcast(id);
  return id;
}

std::unique_ptr<Collectives> make_nccl_collectives(World& world, c10::Device device,
                                                   std::unique_ptr<NcclApi> nccl,
                                                   std::chrono::duration<double> patience) {
  auto collectives = std::make_unique<NcclCollectives>(world, device, std::move(nccl));
  collectives->connect(patience);
  return collectives;
}

}  // namespace lockstep
