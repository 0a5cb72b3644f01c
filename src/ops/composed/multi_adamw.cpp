#include "lockstep/ops/ops.h"

namespace lockstep::composed {

AdamUpdate multi_adamw(const Ops& ops, const std::vector<AdamPiece>& pieces) {
  return [plain = ops.adamw, quantized = ops.adamw_8bit, pieces](
             const AdamStep& step, const std::vector<std::uint32_t>& rounding_keys) {
    AdamStep without_decay = step;
    without_decay.rates.weight_decay = 0;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const AdamPiece& piece = pieces[i];
      const QuantizedAdamTensors& t = piece.tensors;
      const AdamStep& own = piece.decays ? step : without_decay;
      if (piece.quantized()) {
        quantized(t, own, rounding_keys[i]);
      } else {
        plain({{t.values}, {t.gradients}, {t.first}, {t.second}}, own);
      }
      if (piece.operands.defined()) piece.operands.copy_(t.values);
    }
  };
}

}  // namespace lockstep::composed
