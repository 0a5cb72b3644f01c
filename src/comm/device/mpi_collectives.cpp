#include <vector>

#include "lockstep/comm/collectives.h"
#include "lockstep/comm/float_exchange.h"

namespace lockstep {
namespace {

class MpiCollectives final : public Collectives {
 public:
  explicit MpiCollectives(World& world) : exchange_(world) {}

  [[nodiscard]] std::string name() const override { return World::library_version(); }
  void all_reduce(const at::Tensor& values) override { exchange_.all_reduce(hold(values)); }
  void reduce_scatter(const at::Tensor& values) override { exchange_.reduce_scatter(hold(values)); }
  void all_gather(const at::Tensor& values) override { exchange_.all_gather(hold(values)); }
  void join() override {
    exchange_.wait();
    in_use_.clear();
  }
  void check() override {}  // `join` has already thrown.
  std::function<void()> mark() override {
    return [this, calls = exchange_.calls()] { exchange_.wait_for(calls); };
  }

 private:
  std::span<float> hold(const at::Tensor& values) {
    in_use_.push_back(values);
    return {values.data_ptr<float>(), static_cast<std::size_t>(values.numel())};
  }

  // Declared first, so that the memory outlives the thread that works on it.
  std::vector<at::Tensor> in_use_;
  FloatExchange exchange_;
};

}  // namespace

std::unique_ptr<Collectives> make_mpi_collectives(World& world) {
  return std::make_unique<MpiCollectives>(world);
}

}  // namespace lockstep
