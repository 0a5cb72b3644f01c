#include "lockstep/ops/detail/nf4.h"

#include "launch.h"

namespace lockstep::gpu {

void dequantize_nf4(const at::Tensor& codes, const Nf4Scales& scales, std::int64_t first_block,
                    const at::Tensor& out) {
  using Arguments = kernels::DequantizeNf4;
  static_assert(Arguments::kBlock == Nf4Scales::kBlock && Arguments::kGroup == Nf4Scales::kGroup &&
                Arguments::kLevels == Nf4Scales::kLevels);
  Launch launch;
  const Arguments arguments{.element = element_of(out.scalar_type()),
                            .codes = launch.pointer<std::uint8_t>(codes),
                            .scale_codes = launch.pointer<std::uint8_t>(scales.codes),
                            .group_scales = launch.pointer<float>(scales.group_scales),
                            .codebook = launch.pointer<float>(scales.codebook),
                            .out = launch.pointer(out, out.scalar_type()),
                            .first_block = first_block,
                            .count = out.numel(),
                            .mean = scales.mean};
  launch.run("lockstep::dequantize_nf4", arguments);
}

}  // namespace lockstep::gpu
