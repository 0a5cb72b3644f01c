#pragma once

#include <span>
#include <string>

#include "definition.h"

namespace lockstep::text {

/// Runs the definition's `decoder`, and skips ids that have no token. An unsupported step is
/// refused only here, since training needs none.
std::string decode(const Definition& definition, std::span<const TokenId> ids, bool skip_special);

}  // namespace lockstep::text
