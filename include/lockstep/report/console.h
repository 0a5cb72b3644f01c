#pragma once

#include <filesystem>

namespace lockstep {

/// Sends the default logger to stderr as plain lines, which read alike on a terminal and in a
/// batch log.
void start_logging();

/// For all ranks but the first.
void log_errors_only();

/// Appends all that was logged so far, and all that will be, to a file.
void copy_log_to(const std::filesystem::path& file);

}  // namespace lockstep
