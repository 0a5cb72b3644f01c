#include "lockstep/comm/collectives.h"

namespace lockstep {
namespace {

/// With one rank, every collective is a no-op.
class SoloCollectives final : public Collectives {
 public:
  [[nodiscard]] std::string name() const override { return "one GPU, without NCCL"; }
  void all_reduce(const at::Tensor& /*values*/) override {}
  void reduce_scatter(const at::Tensor& /*values*/) override {}
  void all_gather(const at::Tensor& /*values*/) override {}
  void join() override {}
  void check() override {}
};

}  // namespace

std::unique_ptr<Collectives> make_solo_collectives() { return std::make_unique<SoloCollectives>(); }

}  // namespace lockstep
