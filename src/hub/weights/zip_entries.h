#pragma once

#include <map>
#include <string>
#include <string_view>

namespace lockstep {

/// The content of each entry of an uncompressed zip or zip64 archive, by name, as a view into
/// `archive`. Throws FormatError.
std::map<std::string, std::string_view> list_zip(std::string_view archive);

}  // namespace lockstep
