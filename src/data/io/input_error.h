#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <utility>

#include "file_format.h"
#include "lockstep/base/error.h"

namespace lockstep::data {

/// Bounds the memory that an unclosed quote or bracket can take.
inline constexpr std::size_t kMaxRecordMebibytes = 64;
inline constexpr std::size_t kMaxRecordBytes = kMaxRecordMebibytes << 20U;
/// Of a row or a JSON record.
inline constexpr std::size_t kMaxColumns = 100'000;
/// Text compresses 3 to 10 times. A small file may expand as it likes.
inline constexpr std::uint64_t kMaxExpansion = 200;
inline constexpr std::uint64_t kFreelyExpandedBytes = std::uint64_t{256} << 20U;

template <class... Args>
[[noreturn]] void fail_at(const std::filesystem::path& path, std::int64_t line,
                          fmt::format_string<Args...> format, Args&&... args) {
  throw InputError("{}, {} {}: {}", path.string(), line_or_row(path), line,
                   fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lockstep::data
