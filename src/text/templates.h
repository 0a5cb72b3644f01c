#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/text/tokenizer.h"
#include "spec.h"

namespace lockstep::text {

/// One position of a template: a fixed token or a whole text.
struct TemplateItem {
  enum class Kind { kToken, kFirst, kSecond };
  Kind kind = Kind::kToken;
  TokenId id = 0;
  bool second_type = false;
};

using Template = std::vector<TemplateItem>;

/// Where the special tokens go around one text and around a pair.
struct Templates {
  Template single;
  Template pair;
};

/// Reads the `post_processor` of a `tokenizer.json`.
Templates read_templates(const Spec& spec);

/// Puts the texts' ids into the template, cut longest-first to `max_length` ids in all.
PairEncoding fill_template(const Template& items, std::span<const TokenId> first,
                           std::span<const TokenId> second, std::optional<std::int64_t> max_length);

}  // namespace lockstep::text
