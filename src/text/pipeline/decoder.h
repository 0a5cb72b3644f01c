#pragma once

#include <span>
#include <string>

#include "../files/definition.h"

namespace lockstep::text {

/// Runs the definition's `decoder`, and skips ids that have no token. An unsupported decoder is
/// rejected only here, because most jobs never decode.
std::string decode(const Definition& definition, std::span<const TokenId> ids, bool skip_special);

}  // namespace lockstep::text
