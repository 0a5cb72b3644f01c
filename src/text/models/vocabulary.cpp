#include "vocabulary.h"

#include <algorithm>
#include <bit>

#include "lockstep/base/hash.h"

namespace lockstep::text {

Vocabulary::Vocabulary(std::size_t capacity) : slots_(std::bit_ceil((2 * capacity) + 1), kEmpty) {
  tokens_.reserve(capacity);
}

bool Vocabulary::add(std::string_view token, TokenId id) {
  if (has(id)) return false;
  if (id >= end()) tokens_.resize(id + 1);
  tokens_[id] = token;
  TokenId& slot = slots_[slot_of(token)];
  if (slot == kEmpty) ++count_;
  slot = id;
  longest_ = std::max(longest_, token.size());
  return true;
}

std::size_t Vocabulary::slot_of(std::string_view token) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = hash64(token) & mask;
  while (slots_[slot] != kEmpty && tokens_[slots_[slot]] != token) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace lockstep::text
