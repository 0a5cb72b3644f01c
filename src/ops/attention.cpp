#include "lockstep/ops/attention.h"

#include <algorithm>

#include "lockstep/ops/transfer.h"

namespace lockstep {

Sequences::Sequences(std::vector<std::int32_t> row_offsets, at::Device device)
    : offsets(std::move(row_offsets)), device_offsets(upload(offsets, device)) {
  for (std::int64_t i = 0; i < count(); ++i) longest = std::max(longest, length(i));
}

at::Tensor repeat_heads(const at::Tensor& grouped, std::int64_t heads) {
  if (grouped.size(1) == heads) return grouped;
  return grouped.unsqueeze(2)
      .expand({-1, -1, heads / grouped.size(1), -1})
      .contiguous()
      .flatten(1, 2);
}

void sum_groups(const at::Tensor& grouped, const at::Tensor& repeated) {
  grouped.copy_(grouped.size(1) == repeated.size(1)
                    ? repeated
                    : repeated.unflatten(1, {grouped.size(1), -1}).sum(2));
}

}  // namespace lockstep
