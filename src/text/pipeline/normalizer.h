#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "../files/spec.h"

namespace lockstep::text {

using Normalizer = std::function<std::string(std::string_view text)>;

/// Builds the `normalizer` of a `tokenizer.json`; null changes nothing.
Normalizer make_normalizer(const Spec& spec);

/// A `Replace` step, which decoders have too.
Normalizer make_replace(const Spec& spec);

}  // namespace lockstep::text
