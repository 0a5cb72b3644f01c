#pragma once

#include <filesystem>
#include <string_view>

#include "lockstep/base/heartbeat.h"

namespace lockstep {

/// The Hub's ETag is the SHA-256 of an LFS file, or the Git SHA-1 of any other file. An ETag of
/// another form, as some mirrors send, matches any content.
bool matches_etag(const std::filesystem::path& path, std::string_view etag,
                  const Heartbeat& heartbeat);

}  // namespace lockstep
