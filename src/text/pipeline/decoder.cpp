#include "decoder.h"

#include <charconv>
#include <optional>
#include <vector>

#include "../files/file_limits.h"
#include "../unicode/unicode.h"
#include "byte_level.h"
#include "lockstep/base/error.h"
#include "normalizer.h"

namespace lockstep::text {
namespace {

struct DecodedPiece {
  std::string text;
  bool is_added_token = false;
};

using Pieces = std::vector<DecodedPiece>;

std::string join(const Pieces& pieces) {
  std::string text;
  for (const DecodedPiece& piece : pieces) text += piece.text;
  return text;
}

Pieces decode_byte_level(Pieces pieces) {
  for (DecodedPiece& piece : pieces) {
    if (!piece.is_added_token) piece.text = bytes_from_byte_level_chars(piece.text);
  }
  return {{.text = repair_utf8(join(pieces))}};
}

/// Reads a token such as `<0x0A>`.
std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

/// A run of byte tokens becomes its text or, unless all of it is UTF-8, a U+FFFD for each.
Pieces decode_byte_fallback(const Pieces& pieces) {
  Pieces result;
  std::string run;
  const auto end_run = [&] {
    if (!is_utf8(run)) {
      result.insert(result.end(), run.size(), {.text = "\uFFFD"});
    } else if (!run.empty()) {
      result.push_back({.text = run});
    }
    run.clear();
  };
  for (const DecodedPiece& piece : pieces) {
    if (const auto byte = fallback_byte(piece.text)) {
      run += *byte;
    } else {
      end_run();
      result.push_back(piece);
    }
  }
  end_run();
  return result;
}

Pieces replace(Pieces pieces, const Spec& spec) {
  const Normalizer step = make_replace(spec);
  for (DecodedPiece& piece : pieces) piece.text = step(piece.text);
  return pieces;
}

Pieces strip(Pieces pieces, const Spec& spec) {
  const std::string content = spec["content"].text();
  if (content.empty()) spec["content"].fail("expected one character");
  const std::int32_t start = spec["start"].index();
  const std::int32_t stop = spec["stop"].index();
  for (DecodedPiece& piece : pieces) {
    std::string_view text = piece.text;
    for (int i = 0; i < start && text.starts_with(content); ++i) text.remove_prefix(content.size());
    for (int i = 0; i < stop && text.ends_with(content); ++i) text.remove_suffix(content.size());
    piece.text = std::string(text);
  }
  return pieces;
}

Pieces decode_metaspace(Pieces pieces, const Spec& spec) {
  const std::string mark = metaspace_replacement(spec);
  std::string space = metaspace_scheme(spec) == "never" ? " " : "";  // In the first piece.
  for (DecodedPiece& piece : pieces) {
    for (std::size_t at = piece.text.find(mark); at != std::string::npos;
         at = piece.text.find(mark, at + space.size())) {
      piece.text.replace(at, mark.size(), space);
    }
    space = ' ';
  }
  return pieces;
}

Pieces run_step(Pieces pieces, const Spec& spec) {
  const std::string type = spec["type"].text();
  if (type == "ByteLevel") return decode_byte_level(std::move(pieces));
  if (type == "ByteFallback") return decode_byte_fallback(pieces);
  if (type == "Fuse") return {{.text = join(pieces)}};
  if (type == "Metaspace") return decode_metaspace(std::move(pieces), spec);
  if (type == "Replace") return replace(std::move(pieces), spec);
  if (type == "Strip") return strip(std::move(pieces), spec);
  spec["type"].refuse();
}

}  // namespace

std::string decode(const Definition& definition, std::span<const TokenId> ids, bool skip_special) {
  if (definition.decoder.is_null()) {
    throw InputError("the tokenizer has no decoder, so it cannot turn ids back into text");
  }
  const Vocabulary& vocabulary = definition.model.vocabulary;
  const auto& added_tokens = definition.added_tokens.by_id();
  Pieces pieces;
  for (const TokenId id : ids) {
    if (const auto added = added_tokens.find(id); added != added_tokens.end()) {
      if (skip_special && added->second.special) continue;
      pieces.push_back({.text = added->second.content, .is_added_token = true});
    } else if (vocabulary.has(id)) {
      pieces.push_back({.text = vocabulary.token(id)});
    }
  }
  std::string text = join(pieces);
  const std::size_t limit = max_grown_size(text.size());
  for (const Spec& step : definition.decoder.steps("decoders")) {
    pieces = run_step(std::move(pieces), step);
    text = join(pieces);
    if (text.size() > limit) step.fail(kGrowsTooMuch);
  }
  return text;
}

}  // namespace lockstep::text
