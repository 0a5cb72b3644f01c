#include "lockstep/ops/attention.h"

#include <algorithm>

#include "lockstep/ops/transfer.h"

namespace lockstep {

Sequences::Sequences(std::vector<std::int32_t> row_offsets, at::Device device)
    : offsets(std::move(row_offsets)), device_offsets(upload(offsets, device)) {
  for (std::int64_t i = 0; i < count(); ++i) longest = std::max(longest, length(i));
}

}  // namespace lockstep
