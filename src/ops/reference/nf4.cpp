#include "lockstep/ops/detail/nf4.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <algorithm>

#include "lockstep/base/rounding.h"
#include "lockstep/ops/detail/chunks.h"

namespace lockstep::reference {

void dequantize_nf4(const at::Tensor& codes, const Nf4Scales& scales, std::int64_t first_block,
                    const at::Tensor& out) {
  const at::Tensor flat = out.view(-1);
  // In chunks, since the indices take many times the memory of the values.
  const std::int64_t chunk = chunk_elements(out.device());
  for (std::int64_t first = 0; first < flat.numel(); first += chunk) {
    const std::int64_t count = std::min(chunk, flat.numel() - first);
    const at::Tensor blocks = at::arange(first, first + count, codes.options().dtype(at::kLong))
                                  .floor_divide(Nf4Scales::kBlock)
                                  .add(first_block);
    const at::Tensor scale_codes = scales.codes.index_select(0, blocks).to(at::kLong);
    const at::Tensor scale =
        scales.codebook.index_select(0, scale_codes.add(Nf4Scales::kLevels))
            .mul(scales.group_scales.index_select(0, blocks.floor_divide(Nf4Scales::kGroup)))
            .add(scales.mean);
    const at::Tensor pairs = codes.narrow(0, first / 2, divide_up(count, 2)).to(at::kLong);
    const at::Tensor levels =
        at::stack({pairs.floor_divide(Nf4Scales::kLevels), pairs.remainder(Nf4Scales::kLevels)}, 1)
            .view(-1)
            .narrow(0, 0, count);
    flat.narrow(0, first, count).copy_(scales.codebook.index_select(0, levels).mul(scale));
  }
}

}  // namespace lockstep::reference
