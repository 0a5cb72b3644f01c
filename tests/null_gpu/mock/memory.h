#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>

#include "address_set.h"
#include "card.h"

namespace null_gpu {

inline std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// Addresses with no memory behind them, so that the host crashes if it touches one.
class Reservation {
 public:
  Reservation(std::size_t bytes, std::size_t alignment);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  /// Null if the process has no addresses left.
  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::size_t size_, mapped_size_;
  void* mapping_;
  void* data_ = nullptr;
};

/// Use it through `Shared`.
struct Memory {
  /// False if the GPU's memory is full.
  bool charge(std::string_view call, int device, std::size_t bytes);
  void refund(int device, std::size_t bytes);

  AddressSet on_device;
  AddressSet pinned;
  std::array<std::size_t, kMostCards> used{};
};

bool is_on_device(const void* first, std::size_t bytes);
bool is_pinned(const void* first, std::size_t bytes);

}  // namespace null_gpu
