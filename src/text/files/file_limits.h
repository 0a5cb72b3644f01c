#pragma once

#include <cstddef>

// Limits on a tokenizer's files, far above what real ones need. docs/tokenizers.md lists them.
namespace lockstep::text {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

/// `tokenizer.json`, `vocab.json`, `merges.txt`, `vocab.txt` and a SentencePiece model.
inline constexpr std::size_t kMaxTableFileBytes = 256 * kMebibyte;
/// Any other file, and `tokenizer.json` without its vocabulary and merges.
inline constexpr std::size_t kMaxSettingsBytes = 32 * kMebibyte;
inline constexpr std::size_t kMaxSettingsValues = 2'000'000;
inline constexpr std::size_t kMaxNesting = 64;

inline constexpr std::size_t kMaxTokens = 4'000'000;
inline constexpr std::size_t kMaxTokenBytes = 16'384;
inline constexpr std::size_t kMaxAddedTokenBytes = 4 * kMebibyte;  // In total.
/// The most steps in one `Sequence`.
inline constexpr std::size_t kMaxSteps = 64;

/// The largest output allowed for `size` input bytes. Otherwise each step of a `Sequence` could
/// double the text.
constexpr std::size_t max_grown_size(std::size_t size) { return (64 * size) + 4096; }
inline constexpr const char* kGrowsTooMuch = "makes a text over 64 times as long";

}  // namespace lockstep::text
