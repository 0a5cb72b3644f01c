#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../files/spec.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::text {

/// One item of a `TemplateProcessing` template: a special token, `$A` or `$B`.
struct TemplateItem {
  enum class Kind { kToken, kSequenceA, kSequenceB };
  Kind kind = Kind::kToken;
  TokenId id = 0;
  bool second_type = false;
};

using Template = std::vector<TemplateItem>;

/// A tokenizer's post-processor: where the special tokens go around one text and around a pair.
struct PostProcessor {
  Template single;
  Template pair;
};

/// Reads the `post_processor` of a `tokenizer.json`.
PostProcessor read_post_processor(const Spec& spec);

/// `processor` as a `TemplateProcessing`. `text_of` gives a token's text.
Spec write_post_processor(const PostProcessor& processor,
                          const std::function<std::string(TokenId)>& text_of);

/// Adds the template's special tokens, and truncates `longest_first` to `max_length` ids in all.
PairEncoding post_process(const Template& items, std::span<const TokenId> first,
                          std::span<const TokenId> second, std::optional<std::int64_t> max_length);

}  // namespace lockstep::text
