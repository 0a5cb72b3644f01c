#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <utility>

#include "lockstep/base/error.h"

namespace lockstep::data {

/// Bounds the memory that an unclosed quote or bracket can take.
inline constexpr std::size_t kMaxRecordMebibytes = 64;
inline constexpr std::size_t kMaxRecordBytes = kMaxRecordMebibytes << 20U;
/// Of a row or a JSON record.
inline constexpr std::size_t kMaxColumns = 100'000;

template <class... Args>
[[noreturn]] void fail_at(const std::filesystem::path& path, std::int64_t line,
                          fmt::format_string<Args...> format, Args&&... args) {
  throw InputError("{}, line {}: {}", path.string(), line,
                   fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lockstep::data
