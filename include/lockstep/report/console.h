#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

/// Sends the default logger to stderr as plain lines, which read alike on a terminal and in a
/// batch log.
void start_logging();

/// For all ranks except rank 0.
void log_errors_only();

/// Appends the log so far, and every later line, to a file.
void copy_log_to(const std::filesystem::path& file);

/// This process's warnings so far. Of more than 100, the first and last 50, and a line between them
/// that counts the rest.
std::vector<std::string> logged_warnings();

}  // namespace lockstep
