#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "values.h"

namespace lockstep {

inline constexpr std::size_t kMaxJobBytes = std::size_t{1} << 20U;

/// A job file as UTF-8 with LF line ends. What editors and pasting from a web page do to a file is
/// mended, keeping its line numbers.
std::string read_job_text(const std::filesystem::path& path);

Words lines_of(const std::string& text);

}  // namespace lockstep
