#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <queue>
#include <utility>

#include "../unicode/unicode.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "model.h"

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

/// A priority queue of candidate merges: the lowest rank first, then the leftmost.
class MergeQueue {
 public:
  using Candidate = std::pair<std::int32_t, std::int32_t>;  // Rank, and the left symbol.

  // A heap of millions misses the cache at every level, so a long word gets a list for each rank.
  MergeQueue(std::size_t symbols, std::size_t ranks)
      : waiting_(8 * symbols > ranks + 4096 ? ranks : 0) {}

  void push(std::int32_t rank, std::int32_t index) {
    if (rank > rank_ && !waiting_.empty()) return waiting_[rank].push_back(index);
    heap_.emplace(rank, index);
  }

  std::optional<Candidate> pop() {
    while (heap_.empty() && current_.empty()) {
      if (++rank_ >= std::ssize(waiting_)) return std::nullopt;
      current_ = std::move(waiting_[rank_]);
      // The list is a few ascending runs, which suit a merge sort.
      if (!std::ranges::is_sorted(current_)) std::ranges::stable_sort(current_);
      std::ranges::reverse(current_);
    }
    const bool listed =
        !current_.empty() && (heap_.empty() || Candidate(rank_, current_.back()) < heap_.top());
    const Candidate next = listed ? Candidate(rank_, current_.back()) : heap_.top();
    listed ? current_.pop_back() : heap_.pop();
    return next;
  }

 private:
  std::vector<std::vector<std::int32_t>> waiting_;  // By rank, above `rank_`.
  std::int32_t rank_ = kNone;
  std::vector<std::int32_t> current_;  // Of `rank_`, the leftmost last.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> heap_;  // All others.
};

/// The ids of `<0x00>` to `<0xFF>` under `byte_fallback`; kNone where there is none.
std::array<TokenId, 256> fallback_ids(const ModelData& data) {
  std::array<TokenId, 256> ids{};
  ids.fill(kNone);
  if (!data.settings["byte_fallback"].flag_or(false)) return ids;
  for (std::size_t byte = 0; byte < ids.size(); ++byte) {
    ids[byte] = data.vocabulary.find(fmt::format("<0x{:02X}>", byte)).value_or(kNone);
  }
  return ids;
}

std::optional<TokenId> unknown_id(const ModelData& data) {
  const Spec name = data.settings["unk_token"];
  return name.is_null() ? std::nullopt : data.vocabulary.find(name.text());
}

class Bpe {
 public:
  explicit Bpe(const ModelData& data)
      : data_(data),
        ranks_(data.merges),
        fallback_ids_(fallback_ids(data)),
        unknown_(unknown_id(data)),
        fuse_unknown_(data.settings["fuse_unk"].flag_or(false)),
        ignore_merges_(data.settings["ignore_merges"].flag_or(false)) {}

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
    const auto add = [&](TokenId id) {
      const auto index = static_cast<std::int32_t>(symbols.size());
      symbols.push_back({.id = id, .previous = index - 1, .next = index + 1});
    };
    const auto id_of_byte = [&](char byte) {
      return fallback_ids_[static_cast<unsigned char>(byte)];
    };
    // As in `tokenizers`, an unknown token is emitted late, so byte-fallback tokens may come before
    // it.
    TokenId waiting = kNone;
    for (; !word.empty(); word.remove_prefix(character_size(word[0]))) {
      const std::string_view character = word.substr(0, character_size(word[0]));
      if (const auto known = data_.vocabulary.find(character)) {
        if (waiting != kNone) add(std::exchange(waiting, kNone));
        add(*known);
      } else if (std::ranges::count(character, kNone, id_of_byte) == 0) {
        for (const char byte : character) add(id_of_byte(byte));
      } else {
        if (waiting != kNone && !fuse_unknown_) add(waiting);
        waiting = unknown_.value_or(kNone);
      }
    }
    if (waiting != kNone) add(waiting);
    if (!symbols.empty()) symbols.back().next = kNone;
    return symbols;
  }

  void merge(std::vector<Symbol>& symbols) const {
    MergeQueue queue(symbols.size(), data_.merges.size());
    const auto rank_at = [&](std::int32_t index) {
      if (index == kNone || symbols[index].next == kNone) return kNone;
      return ranks_.find(symbols[index].id, symbols[symbols[index].next].id);
    };
    const auto enqueue = [&](std::int32_t index) {
      if (const std::int32_t rank = rank_at(index); rank != kNone) queue.push(rank, index);
    };
    for (std::int32_t index = 0; index < std::ssize(symbols); ++index) enqueue(index);
    while (const auto candidate = queue.pop()) {
      const auto [rank, index] = *candidate;
      const std::int32_t current = rank_at(index);
      const TokenId merged = data_.merges[rank].merged;
      if (current == kNone || data_.merges[current].merged != merged) continue;  // Out of date.
      Symbol& left = symbols[index];
      Symbol& right = symbols[left.next];
      left.id = merged;
      left.next = std::exchange(right.next, kNone);
      right.id = kNone;
      if (left.next != kNone) symbols[left.next].previous = index;
      enqueue(left.previous);
      enqueue(index);
    }
  }

  const ModelData& data_;
  MergeRanks ranks_;
  std::array<TokenId, 256> fallback_ids_;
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
  return Bpe(data);
}

std::optional<std::string> bytes_joined_to_metaspace(const ModelData& data) {
  const Vocabulary& vocabulary = data.vocabulary;
  if (data.kind != ModelKind::kBpe || !vocabulary.find(kMetaspace)) return std::nullopt;
  if (data.settings["ignore_merges"].flag_or(false)) return std::nullopt;
  // A character that is dropped, or whose unknown token ends in "▁", would join two runs of "▁".
  const auto unknown = unknown_id(data);
  if (unknown ? vocabulary.token(*unknown).ends_with(kMetaspace)
              : std::ranges::count(fallback_ids(data), kNone) > 0) {
    return std::nullopt;
  }
  std::string joined;
  for (const Merge& merge : data.merges) {
    const std::string& left = vocabulary.token(merge.left);
    if (!vocabulary.token(merge.right).starts_with(kMetaspace) || left.ends_with(kMetaspace))
      continue;
    // These are not spelled as the text that they stand for.
    if (left.empty() || left.find("<0x") != std::string::npos ||
        (unknown && left.ends_with(vocabulary.token(*unknown))))
      return std::nullopt;
    if (joined.find(left.back()) == std::string::npos) joined += left.back();
  }
  return joined;
}

}  // namespace lockstep::text
