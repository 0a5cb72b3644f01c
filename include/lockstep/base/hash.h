#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace lockstep {

/// Derives a random-looking value from a key and a counter (the SplitMix64 finalizer). Example
/// order, splits and dropout masks all come from it, so changing it breaks resuming from existing
/// checkpoints.
constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t x = key + ((counter + 1) * 0x9e3779b97f4a7c15ULL);
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

/// A streaming XXH3-128 hash, for checksums and fingerprints.
class Hasher {
 public:
  Hasher();

  Hasher& add(std::span<const std::byte> bytes);
  /// Adds the length too, so that ("ab", "c") and ("a", "bc") differ.
  Hasher& add_field(std::string_view text);

  /// 32 hexadecimal digits.
  [[nodiscard]] std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::uint64_t hash64(std::string_view text);

}  // namespace lockstep
