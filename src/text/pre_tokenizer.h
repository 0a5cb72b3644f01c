#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "spec.h"

namespace lockstep::text {

/// Takes a word that is not empty and lives until the call returns.
using OnWord = std::function<void(std::string_view word)>;

/// Splits a text that is not empty into the words that the model sees.
using PreTokenizer = std::function<void(std::string_view text, const OnWord& on_word)>;

/// Builds the `pre_tokenizer` of a `tokenizer.json`; null makes one word of the text.
/// `prepend_scheme: first` marks only the part that `starts_text`, not those after an added token.
PreTokenizer make_pre_tokenizer(const Spec& spec, bool starts_text);

/// The character that a `Metaspace` step puts for a space.
std::string metaspace_mark(const Spec& spec);
/// Its `prepend_scheme`: `always`, `first` or `never`.
std::string metaspace_scheme(const Spec& spec);

}  // namespace lockstep::text
