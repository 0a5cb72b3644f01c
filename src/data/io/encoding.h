#pragma once

#include <string>
#include <vector>

#include "lockstep/base/detail/decoding.h"
#include "lockstep/base/files.h"

namespace lockstep::data {

/// A file and how to decode it. It may be opened any number of times.
struct TextFile {
  fs::path path;
  /// An iconv name. With kUtf8 the content has been checked.
  std::string encoding;
  Heartbeat heartbeat = no_heartbeat;
  /// Where set, what every pass that reaches the end must have read. See ByteSource.
  std::string digest;
};

/// Remarks on one file for the log. They leave out its path, which the cache does not keep.
using Notes = std::vector<std::string>;

/// Finds the encoding: a byte-order mark, else `requested`, else what the content shows. Refuses
/// files that are not text. The result keeps `digest`.
TextFile identify_text(const fs::path& path, const std::string& requested,
                       const Heartbeat& heartbeat, Notes& notes, const std::string& digest = {});

/// The same from the first bytes alone, and reliable only for the file's ASCII characters.
TextFile detect_encoding_from_head(const fs::path& path);

}  // namespace lockstep::data
