#pragma once

#include <type_traits>

#include "grid.h"

// A thread works on a pack of eight elements at a time, in fp32. It uses vectorized 16-byte loads
// and stores for a full, aligned pack, and scalar ones otherwise.

namespace lockstep::kernels {

inline constexpr int kPack = 8;

/// Whole warps for one row, with a pack for each thread if `most` allows.
inline int threads_for(int columns, int most) {
  return smaller(parts_of(columns, kWarp * kPack) * kWarp, most);
}

struct Floats {
  float values[kPack];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name that it declares.
#define LOCKSTEP_EACH(i) _Pragma("unroll") for (int i = 0; i < kPack; ++i)

__device__ inline Floats operator+(Floats a, const Floats& b) {
  LOCKSTEP_EACH(i) a[i] += b[i];
  return a;
}

__device__ inline Floats operator-(Floats a, const Floats& b) {
  LOCKSTEP_EACH(i) a[i] -= b[i];
  return a;
}

__device__ inline Floats operator*(Floats a, const Floats& b) {
  LOCKSTEP_EACH(i) a[i] *= b[i];
  return a;
}

__device__ inline Floats operator*(Floats a, float factor) {
  LOCKSTEP_EACH(i) a[i] *= factor;
  return a;
}

__device__ inline float sum_of(const Floats& a) {
  return ((a[0] + a[1]) + (a[2] + a[3])) + ((a[4] + a[5]) + (a[6] + a[7]));
}

/// A pack in its storage dtype. Converting waits for the load, so a kernel fetches all its operands
/// before it upcasts any (`widen`), which keeps enough bytes in flight.
template <class T>
struct Packed {
  static constexpr int kWords = kPack * static_cast<int>(sizeof(T)) / 4;
  std::uint32_t words[kWords];
};

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;

__device__ inline bool is_whole(const void* address, int count) {
  return count >= kPack && reinterpret_cast<std::uintptr_t>(address) % sizeof(uint4) == 0;
}

/// Elements at index `count` and beyond read as zero. `count` may be negative.
template <class T>
__device__ Packed<T> fetch(const T* from, int count) {
  Packed<T> pack{};
  if (is_whole(from, count)) {
#pragma unroll
    for (int i = 0; i < Packed<T>::kWords; i += 4) {
      const uint4 quad = reinterpret_cast<const uint4*>(from)[i / 4];
      pack.words[i] = quad.x;
      pack.words[i + 1] = quad.y;
      pack.words[i + 2] = quad.z;
      pack.words[i + 3] = quad.w;
    }
    return pack;
  }
  constexpr int kPerWord = kPack / Packed<T>::kWords;
  LOCKSTEP_EACH(i) {
    const std::uint32_t bits = i < count ? reinterpret_cast<const Bits<T>*>(from)[i] : 0;
    pack.words[i / kPerWord] |= bits << (16U * static_cast<unsigned>(i % kPerWord));
  }
  return pack;
}

template <class T>
__device__ void put(T* to, int count, const Packed<T>& pack) {
  if (is_whole(to, count)) {
#pragma unroll
    for (int i = 0; i < Packed<T>::kWords; i += 4) {
      reinterpret_cast<uint4*>(to)[i / 4] =
          uint4{pack.words[i], pack.words[i + 1], pack.words[i + 2], pack.words[i + 3]};
    }
    return;
  }
  constexpr int kPerWord = kPack / Packed<T>::kWords;
  LOCKSTEP_EACH(i) {
    const std::uint32_t bits =
        pack.words[i / kPerWord] >> (16U * static_cast<unsigned>(i % kPerWord));
    if (i < count) reinterpret_cast<Bits<T>*>(to)[i] = static_cast<Bits<T>>(bits);
  }
}

template <class T>
__device__ Floats widen(const Packed<T>& pack) {
  Floats result;
  LOCKSTEP_EACH(i) {
    if constexpr (std::is_same_v<T, float>) {
      result[i] = arithmetic::float_of(pack.words[i]);
    } else if constexpr (std::is_same_v<T, __half>) {
      const std::uint32_t bits = i % 2 == 0 ? pack.words[i / 2] : pack.words[i / 2] >> 16U;
      result[i] = __half2float(__ushort_as_half(static_cast<std::uint16_t>(bits)));
    } else {
      const std::uint32_t word = pack.words[i / 2];
      result[i] = arithmetic::float_of(i % 2 == 0 ? word << 16U : word & 0xffff0000U);
    }
  }
  return result;
}

template <class T>
__device__ Packed<T> narrow(const Floats& values) {
  Packed<T> pack;
#pragma unroll
  for (int i = 0; i < Packed<T>::kWords; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      pack.words[i] = arithmetic::bits_of(values[i]);
    } else if constexpr (std::is_same_v<T, __half>) {
      const __half2 pair = __floats2half2_rn(values[2 * i], values[(2 * i) + 1]);
      pack.words[i] = reinterpret_cast<const std::uint32_t&>(pair);
    } else {
      const __nv_bfloat162 pair = __floats2bfloat162_rn(values[2 * i], values[(2 * i) + 1]);
      pack.words[i] = reinterpret_cast<const std::uint32_t&>(pair);
    }
  }
  return pack;
}

/// A thread's eight columns of any operand. A null operand reads as zeros and ignores stores.
struct Columns {
  std::int64_t first;
  /// How many of the eight are in range; may be negative.
  int count;

  template <class T>
  __device__ Packed<T> fetch(const void* data, std::int64_t offset = 0) const {
    if (data == nullptr || count <= 0) return {};
    return kernels::fetch(static_cast<const T*>(data) + offset + first, count);
  }
  template <class T>
  __device__ Packed<T> fetch(Matrix matrix, int row) const {
    return fetch<T>(matrix.data, row * matrix.stride);
  }
  __device__ Floats load(const float* data, std::int64_t offset = 0) const {
    return widen(fetch<float>(data, offset));
  }

  template <class T>
  __device__ void put(void* data, std::int64_t offset, const Packed<T>& pack) const {
    if (data != nullptr && count > 0)
      kernels::put(static_cast<T*>(data) + offset + first, count, pack);
  }
  template <class T>
  __device__ void store(void* data, std::int64_t offset, const Floats& values) const {
    put(data, offset, narrow<T>(values));
  }
  template <class T>
  __device__ void store(Matrix matrix, int row, const Floats& values) const {
    store<T>(matrix.data, row * matrix.stride, values);
  }
};

__device__ inline Columns columns_at(std::int64_t first, std::int64_t total) {
  return {first, static_cast<int>(total - first < kPack ? total - first : kPack)};
}

__device__ inline Floats drop(Floats values, const Mask& mask, int row, Columns columns) {
  if (mask.row_keys == nullptr) return values;
  const std::uint32_t key = arithmetic::keyed_bits(mask.row_keys[row], mask.site);
  LOCKSTEP_EACH(i) {
    values[i] *=
        arithmetic::dropout_factor(key, static_cast<std::uint32_t>(columns.first + i), mask.rate);
  }
  return values;
}

}  // namespace lockstep::kernels
