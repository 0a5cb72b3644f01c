#include "lockstep/ops/rotary.h"

namespace lockstep::reference {

void rotary(const at::Tensor& x, const RotaryAngles& angles, bool back) {
  const at::Tensor cosines = angles.cosines.unsqueeze(1);
  const at::Tensor sines = angles.sines.unsqueeze(1);
  const std::vector<at::Tensor> halves = x.narrow(2, 0, 2 * cosines.size(2)).chunk(2, 2);
  const int sign = back ? -1 : 1;
  const at::Tensor first = halves[0].mul(cosines).addcmul_(halves[1], sines, -sign);
  halves[1].copy_(halves[1].mul(cosines).addcmul_(halves[0], sines, sign));
  halves[0].copy_(first);
}

}  // namespace lockstep::reference
