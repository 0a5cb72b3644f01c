#pragma once

#include <algorithm>
#include <vector>

#include "lockstep/base/files.h"

namespace lockstep {

/// Calls `visit(bytes)` on the first `size` bytes of a file, chunk by chunk. It uses read rather
/// than mmap, so that a pass over the file adds nothing to resident memory.
template <class Visit>
void for_each_piece(const File& file, std::uint64_t size, const Heartbeat& heartbeat,
                    const Visit& visit) {
  std::vector<std::byte> buffer(std::size_t{1} << 18U);
  for (std::uint64_t offset = 0; offset < size; offset += buffer.size()) {
    const auto piece = std::span(buffer).first(std::min(buffer.size(), size - offset));
    file.read_at(offset, piece);
    visit(piece);
    heartbeat();
  }
}

}  // namespace lockstep
