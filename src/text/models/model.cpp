#include "model.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "lockstep/base/hash.h"

namespace lockstep::text {
namespace {

/// One cache line that holds a word and its ids. It is written once, so readers need no lock.
class alignas(64) CachedWord {
 public:
  static constexpr std::size_t kMaxBytes = 28;

  /// Appends the ids if `word` is the one held.
  bool lookup(std::string_view word, std::vector<TokenId>& ids) const {
    if (state_.load(std::memory_order_acquire) != State::kReady) return false;
    if (word != std::string_view(word_.data(), word_size_)) return false;
    ids.insert(ids.end(), ids_.begin(), ids_.begin() + id_count_);
    return true;
  }

  /// False when the slot is taken or there are too many ids.
  bool store(std::string_view word, std::span<const TokenId> ids) {
    State state = state_.load(std::memory_order_relaxed);
    if (state != State::kFree || ids.size() > ids_.size()) return false;
    if (!state_.compare_exchange_strong(state, State::kWriting)) return false;
    std::ranges::copy(word, word_.begin());
    std::ranges::copy(ids, ids_.begin());
    word_size_ = word.size();
    id_count_ = ids.size();
    state_.store(State::kReady, std::memory_order_release);
    return true;
  }

 private:
  enum class State : std::uint8_t { kFree, kWriting, kReady };

  std::atomic<State> state_ = State::kFree;
  std::uint8_t word_size_ = 0;
  std::uint8_t id_count_ = 0;
  std::array<char, kMaxBytes> word_{};
  std::array<TokenId, 8> ids_{};
};

// There is no eviction: the first words seen keep their slots, and frequent words tend to come
// early.
Model with_cache(Model model) {
  constexpr std::size_t kBuckets = 1U << 15U;
  using Bucket = std::array<CachedWord, 2>;
  return [model = std::move(model), cache = std::make_shared<std::vector<Bucket>>(kBuckets)](
             std::string_view word, std::vector<TokenId>& ids) {
    if (word.size() > CachedWord::kMaxBytes) return model(word, ids);
    auto& [first, second] = (*cache)[hash64(word) % kBuckets];
    if (first.lookup(word, ids) || second.lookup(word, ids)) return;
    const std::size_t before = ids.size();
    model(word, ids);
    const auto added = std::span(ids).subspan(before);
    if (!first.store(word, added)) second.store(word, added);
  };
}

}  // namespace

Model make_model(const ModelData& data) {
  if (data.kind == ModelKind::kBpe) return with_cache(make_bpe(data));
  return with_cache(data.kind == ModelKind::kWordPiece ? make_word_piece(data)
                                                       : make_unigram(data));
}

}  // namespace lockstep::text
