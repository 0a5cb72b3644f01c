#pragma once

#include <filesystem>
#include <string_view>

#include "lockstep/base/heartbeat.h"

namespace lockstep {

/// The Hub's etag is a large file's SHA-256 and a small one's Git SHA-1. An etag of another form,
/// as some mirrors give, matches any content.
bool matches_etag(const std::filesystem::path& path, std::string_view etag,
                  const Heartbeat& heartbeat);

}  // namespace lockstep
