#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "../unicode/unicode.h"
#include "lockstep/base/hash.h"
#include "model.h"

namespace lockstep::text {
namespace {

// `tokenizers` reads a decimal as its digits, rounded to a double, divided by a power of ten. That
// can be off in the last bit, which decides between splits such as "aa|a" and "a|aa".
double as_tokenizers_reads(double score) {
  if (std::abs(score) < 1e-3 || std::abs(score) > 1e15) return score;
  std::array<char, 32> buffer{};
  const char* end =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(score), std::chars_format::fixed).ptr;
  std::uint64_t digits = 0;
  double scale = 1;
  bool in_fraction = false;
  for (const char character : std::string_view(buffer.data(), end)) {
    if (in_fraction) scale *= 10;
    if (character == '.') {
      in_fraction = true;
    } else {
      digits = (digits * 10) + (character - '0');
    }
  }
  return std::copysign(static_cast<double>(digits) / scale, score);
}

/// A hashed set of the tokens' prefixes. It stands in for a trie, which is slow to build.
class PrefixFilter {
 public:
  explicit PrefixFilter(const Vocabulary& vocabulary)
      : seen_(std::bit_ceil(kBitsPerToken * vocabulary.end())) {
    for (TokenId id = 0; id < vocabulary.end(); ++id) {
      std::uint64_t hash = 0;
      for (const char byte : vocabulary.token(id)) {
        hash = mix(hash, static_cast<unsigned char>(byte));
        seen_[hash & (seen_.size() - 1)] = true;
      }
    }
  }

  /// An upper bound on the size of any token that is a prefix of `text`.
  [[nodiscard]] std::size_t max_token_size(std::string_view text) const {
    std::size_t size = 0;
    for (std::uint64_t hash = 0; size < text.size(); ++size) {
      hash = mix(hash, static_cast<unsigned char>(text[size]));
      if (!seen_[hash & (seen_.size() - 1)]) break;
    }
    return size;
  }

 private:
  static constexpr std::size_t kBitsPerToken = 32;

  std::vector<bool> seen_;
};

class Unigram {
 public:
  explicit Unigram(const ModelData& data)
      : vocabulary_(data.vocabulary),
        prefixes_(data.vocabulary),
        unknown_(data.settings["unk_id"].index()) {
    constexpr double kUnknownPenalty = 10;
    if (unknown_ >= vocabulary_.end()) data.settings["unk_id"].fail("is not in the vocabulary");
    scores_.resize(data.scores.size());
    std::ranges::transform(data.scores, scores_.begin(), as_tokenizers_reads);
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  }

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    const std::vector<Step> best = search(word);
    const auto before = std::ssize(ids);
    for (std::size_t end = word.size(); end > 0; end -= best[end].size) {
      const TokenId id = best[end].id;
      const bool fused = id == unknown_ && std::ssize(ids) > before && ids.back() == unknown_;
      if (!fused) ids.push_back(id);
    }
    std::reverse(ids.begin() + before, ids.end());
  }

 private:
  /// The last token of the best split that ends at some offset.
  struct Step {
    double score = 0;
    TokenId id = 0;
    std::uint32_t size = 0;  // 0 until a split is found.
  };

  // Viterbi. On a tie, the first segmentation found wins.
  [[nodiscard]] std::vector<Step> search(std::string_view word) const {
    std::vector<Step> best(word.size() + 1);
    for (std::size_t begin = 0; begin < word.size(); begin += character_size(word[begin])) {
      const auto relax = [&](std::size_t size, TokenId id, double score) {
        Step& step = best[begin + size];
        score += best[begin].score;
        if (step.size != 0 && score <= step.score) return;
        step = {.score = score, .id = id, .size = static_cast<std::uint32_t>(size)};
      };
      const std::string_view rest = word.substr(begin);
      const std::size_t max_token_size = prefixes_.max_token_size(rest);
      for (std::size_t size = 0; size == 0 || size < max_token_size;) {
        const bool first_character = size == 0;
        size += character_size(rest[size]);
        if (const auto id = vocabulary_.find(rest.substr(0, size))) {
          relax(size, *id, scores_[*id]);
        } else if (first_character) {
          relax(size, unknown_, unknown_score_);
        }
      }
    }
    return best;
  }

  const Vocabulary& vocabulary_;
  PrefixFilter prefixes_;
  TokenId unknown_;
  std::vector<double> scores_;
  double unknown_score_;
};

}  // namespace

Model make_unigram(const ModelData& data) {
  if (data.settings["byte_fallback"].flag_or(false)) data.settings["byte_fallback"].refuse();
  return Unigram(data);
}

}  // namespace lockstep::text
