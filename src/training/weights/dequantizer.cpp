#include <algorithm>

#include "stores.h"

namespace lockstep {
namespace {

class Dequantizer final : public WeightStore {
 public:
  Dequantizer(const WeightLayout& layout, WeightStore& inner, DequantizeNf4Op* dequantize)
      : layout_(&layout), inner_(&inner), dequantize_(dequantize) {}

  void begin_pass(const Pass& pass) override { inner_->begin_pass(pass); }
  void prefetch(const WeightGroup& group) override { inner_->prefetch(group); }

  void acquire(const WeightGroup& group) override {
    inner_->acquire(group);
    const auto unit = std::ranges::find(layout_->units, group.index, &WeightUnit::group);
    if (unit == layout_->units.end() || !layout_->is_quantized(*unit)) return;
    const Parameters& parameters = layout_->model->parameters;
    block_ = parameters.values().new_empty({unit->length}, parameters.frozen_dtype());
    begin_ = unit->begin;
    for (const Parameter* matrix : unit->parameters) {
      const at::Tensor codes =
          layout_->is_sharded(*unit) ? inner_->value(*matrix) : matrix->shards[0].value;
      dequantize_(codes, matrix->nf4->scales, 0, in_block(*matrix));
    }
  }

  void release(const WeightGroup& group) noexcept override {
    block_.reset();
    inner_->release(group);
  }

  [[nodiscard]] at::Tensor value(const Parameter& parameter) const override {
    return parameter.nf4 ? operand(parameter) : inner_->value(parameter);
  }

  [[nodiscard]] at::Tensor operand(const Parameter& parameter) const override {
    if (!parameter.nf4) return inner_->operand(parameter);
    const at::Tensor flat = in_block(parameter);
    return parameter.nf4->transposed ? flat.view({-1, parameter.shape[0]}).t()
                                     : flat.view(parameter.shape);
  }

  GradientSlot claim_gradient(Parameter& parameter) override {
    return inner_->claim_gradient(parameter);
  }
  void finish_gradients(const WeightGroup& group, const Pass& pass) override {
    inner_->finish_gradients(group, pass);
  }

 private:
  [[nodiscard]] at::Tensor in_block(const Parameter& matrix) const {
    return block_.narrow(0, matrix.offset - begin_, matrix.elements());
  }

  const WeightLayout* layout_;
  WeightStore* inner_;
  DequantizeNf4Op* dequantize_;
  /// The acquired block's matrices, and the offset of the first.
  at::Tensor block_;
  std::int64_t begin_ = 0;
};

}  // namespace

std::unique_ptr<WeightStore> make_dequantizer(const WeightLayout& layout, WeightStore& inner,
                                              DequantizeNf4Op* dequantize) {
  return std::make_unique<Dequantizer>(layout, inner, dequantize);
}

}  // namespace lockstep
