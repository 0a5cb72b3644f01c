#pragma once

#include <map>
#include <string_view>

namespace lockstep {

/// The content of each entry of an uncompressed zip or zip64 archive, by name. Both are views into
/// `archive`. Throws FormatError.
std::map<std::string_view, std::string_view> list_zip(std::string_view archive);

}  // namespace lockstep
