#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "stand_in.h"
#include "timeline.h"

namespace lockstep::stand_in {
namespace {

/// Device memory, or pinned host memory.
template <c10::DeviceType kKind>
class Memory final : public c10::Allocator {
 public:
  static Memory& instance() {
    static auto* const memory = new Memory;
    return *memory;
  }

  c10::DataPtr allocate(std::size_t size) override {
    constexpr std::size_t kScarce = 1 << 20;
    TORCH_CHECK_WITH(OutOfMemoryError,
                     kKind != kType || in_use_ + size < kScarce || !has_fault("memory"),
                     "CUDA out of memory");
    void* address = ::operator new(size + 1);
    // Fill with NaN, to expose reads of uninitialized memory.
    std::memset(address, 0xff, size);
    blocks_[static_cast<const std::byte*>(address)] = size;
    peak = std::max(peak, in_use_ += size);
    return {address, address, release, kKind == kType ? c10::Device(kType, 0) : c10::Device(kKind)};
  }

  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }

  [[nodiscard]] bool holds(const void* address) const {
    const auto* byte = static_cast<const std::byte*>(address);
    const auto after = blocks_.upper_bound(byte);
    return after != blocks_.begin() && byte <= std::prev(after)->first + std::prev(after)->second;
  }

  std::size_t peak = 0;

 private:
  static void release(void* address) {
    const auto block = instance().blocks_.extract(static_cast<const std::byte*>(address));
    if (std::uncaught_exceptions() == 0) Timeline::instance().touch({block.key(), block.mapped()});
    instance().in_use_ -= block.mapped();
    ::operator delete(address);
  }

  std::map<const std::byte*, std::size_t> blocks_;
  std::size_t in_use_ = 0;
};

using DeviceMemory = Memory<kType>;
using PinnedMemory = Memory<c10::DeviceType::CPU>;

class Streams final : public c10::impl::DeviceGuardImplInterface {
 public:
  [[nodiscard]] c10::DeviceType type() const override { return kType; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  [[nodiscard]] c10::Device getDevice() const override { return {kType, 0}; }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device /*device*/) const override {
    return getDevice();
  }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}

  [[nodiscard]] c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, kComputeStream);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream /*stream*/) const override {
    return getStream(getDevice());
  }
  [[nodiscard]] c10::Stream getStreamFromGlobalPool(c10::Device device,
                                                    bool /*high_priority*/) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, kOtherStream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, index);
    *event = new Timeline::Event(Timeline::instance().record(stream.id()));
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Timeline::Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    Timeline::instance().block(of(event), stream.id());
  }
  bool queryEvent(void* event) const override {
    Timeline::instance().query(of(event));
    return true;
  }
  double elapsedTime(void* first, void* second, c10::DeviceIndex /*index*/) const override {
    return static_cast<double>(of(second).time - of(first).time) / 1000;
  }

 private:
  static Timeline::Event of(void* event) { return *static_cast<Timeline::Event*>(event); }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  bool isPinnedPtr(const void* address) const override { return is_pinned(address); }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override {
    return &PinnedMemory::instance();
  }
  [[nodiscard]] const at::Generator& getDefaultGenerator(
      c10::DeviceIndex /*index*/) const override {
    return generator_;
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator();
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Streams);

}  // namespace

void install_device() {
  c10::register_privateuse1_backend("standin");
  c10::SetAllocator(kType, &DeviceMemory::instance());
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

std::int64_t peak_allocated_bytes() {
  return static_cast<std::int64_t>(DeviceMemory::instance().peak);
}

bool is_pinned(const void* address) { return PinnedMemory::instance().holds(address); }

}  // namespace lockstep::stand_in
