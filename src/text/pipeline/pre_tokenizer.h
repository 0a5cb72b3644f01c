#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "../files/spec.h"

namespace lockstep::text {

/// Receives a non-empty word. The view is valid only during the call.
using OnWord = std::function<void(std::string_view word)>;

/// Splits a text that is not empty into the words that the model sees.
using PreTokenizer = std::function<void(std::string_view text, const OnWord& on_word)>;

/// Builds the `pre_tokenizer` of a `tokenizer.json`; null makes one word of the text.
/// `prepend_scheme: first` prepends "▁" only if `starts_text`, so not after an added token.
PreTokenizer make_pre_tokenizer(const Spec& spec, bool starts_text);

/// The character that a `Metaspace` step substitutes for a space.
std::string metaspace_replacement(const Spec& spec);
/// Its `prepend_scheme`: `always`, `first` or `never`.
std::string metaspace_scheme(const Spec& spec);

}  // namespace lockstep::text
