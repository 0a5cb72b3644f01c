#include <bit>
#include <cstdint>
#include <optional>
#include <queue>
#include <utility>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "model.h"
#include "unicode.h"

namespace lockstep::text {
namespace {

constexpr std::int32_t kNone = -1;

/// Finds a pair's rank in the list of merges.
class MergeRanks {
 public:
  explicit MergeRanks(const std::vector<Merge>& merges)
      : merges_(merges), slots_(std::bit_ceil((2 * merges.size()) + 1), kNone) {
    for (std::int32_t rank = 0; rank < std::ssize(merges); ++rank) {
      slots_[slot_of(merges[rank].left, merges[rank].right)] = rank;
    }
  }

  [[nodiscard]] std::int32_t find(TokenId left, TokenId right) const {
    return slots_[slot_of(left, right)];
  }

 private:
  [[nodiscard]] std::size_t slot_of(TokenId left, TokenId right) const {
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t slot = mix(left, right) & mask;; slot = (slot + 1) & mask) {
      const std::int32_t rank = slots_[slot];
      if (rank == kNone || (merges_[rank].left == left && merges_[rank].right == right))
        return slot;
    }
  }

  const std::vector<Merge>& merges_;
  std::vector<std::int32_t> slots_;
};

/// A token in the linked list of a word.
struct Symbol {
  TokenId id;  // kNone once it is merged into its left neighbour.
  std::int32_t previous;
  std::int32_t next;
};

class Bpe {
 public:
  explicit Bpe(const ModelData& data)
      : data_(data),
        ranks_(data.merges),
        fuse_unknown_(data.settings["fuse_unk"].flag_or(false)),
        ignore_merges_(data.settings["ignore_merges"].flag_or(false)) {
    if (const Spec name = data.settings["unk_token"]; !name.is_null()) {
      unknown_ = data.vocabulary.find(name.text());
    }
  }

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    if (const auto whole = ignore_merges_ ? data_.vocabulary.find(word) : std::nullopt) {
      return ids.push_back(*whole);
    }
    std::vector<Symbol> symbols = split(word);
    merge(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.id != kNone) ids.push_back(symbol.id);
    }
  }

 private:
  // Without an unknown token, a character that the vocabulary lacks is dropped.
  [[nodiscard]] std::vector<Symbol> split(std::string_view word) const {
    if (!std::in_range<std::int32_t>(word.size())) throw InputError("a word is over 2 GiB long");
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    for (bool after_unknown = false; !word.empty(); word.remove_prefix(character_size(word[0]))) {
      const auto known = data_.vocabulary.find(word.substr(0, character_size(word[0])));
      const auto index = static_cast<std::int32_t>(symbols.size());
      if (known || (unknown_ && !(fuse_unknown_ && after_unknown))) {
        symbols.push_back(
            {.id = known ? *known : *unknown_, .previous = index - 1, .next = index + 1});
      }
      after_unknown = !known;
    }
    if (!symbols.empty()) symbols.back().next = kNone;
    return symbols;
  }

  // Lowest rank first, then leftmost. The heap keeps a huge word at n log n.
  void merge(std::vector<Symbol>& symbols) const {
    using Candidate = std::pair<std::int32_t, std::int32_t>;  // Rank, and the left symbol.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto rank_at = [&](std::int32_t index) {
      if (index == kNone || symbols[index].next == kNone) return kNone;
      return ranks_.find(symbols[index].id, symbols[symbols[index].next].id);
    };
    const auto propose = [&](std::int32_t index) {
      if (const std::int32_t rank = rank_at(index); rank != kNone) queue.emplace(rank, index);
    };
    for (std::int32_t index = 0; index < std::ssize(symbols); ++index) propose(index);
    while (!queue.empty()) {
      const auto [rank, index] = queue.top();
      queue.pop();
      const std::int32_t current = rank_at(index);
      const TokenId merged = data_.merges[rank].merged;
      if (current == kNone || data_.merges[current].merged != merged) continue;  // Out of date.
      Symbol& left = symbols[index];
      Symbol& right = symbols[left.next];
      left.id = merged;
      left.next = std::exchange(right.next, kNone);
      right.id = kNone;
      if (left.next != kNone) symbols[left.next].previous = index;
      propose(left.previous);
      propose(index);
    }
  }

  const ModelData& data_;
  MergeRanks ranks_;
  std::optional<TokenId> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;
};

}  // namespace

Model make_bpe(const ModelData& data) {
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!data.settings[affix].text_or("").empty()) data.settings[affix].refuse();
  }
  const Spec dropout = data.settings["dropout"];
  if (!dropout.is_null() && dropout.number() != 0) dropout.refuse();
  if (data.settings["byte_fallback"].flag_or(false)) data.settings["byte_fallback"].refuse();
  return Bpe(data);
}

}  // namespace lockstep::text
