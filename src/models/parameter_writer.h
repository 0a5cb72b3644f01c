#pragma once

#include "lockstep/models/detail/weight_digest.h"

namespace lockstep {

/// Puts a parameter's values, given in chunks of fp32 on the host, wherever this rank holds them.
class ParameterWriter {
 public:
  ParameterWriter(const Parameter& parameter, WeightDigest& digest);

  /// Whether it has use for any of that flat range.
  [[nodiscard]] bool wants(std::int64_t first, std::int64_t count) const;
  /// Whether it holds some of the values, but has no use for all.
  [[nodiscard]] bool is_partial() const { return holds_any_ && !wants_all_; }
  /// Host memory for a chunk: its destination, where that is fp32 on the host.
  [[nodiscard]] at::Tensor chunk(std::int64_t first, std::int64_t count) const;
  /// A 4-bit matrix takes its chunks in order and in whole blocks, and all at once if transposed.
  void write(std::int64_t first, const at::Tensor& chunk);

 private:
  void quantize(std::int64_t first, const at::Tensor& chunk);

  const Parameter* parameter_;
  WeightDigest* digest_;
  std::vector<WeightShard> held_;
  bool holds_any_, wants_all_;
  at::Tensor absmax_;
};

/// Of fp32 values on the host, which start at that index of the named tensor. It adds up over
/// ranges.
std::uint64_t digest_of(const std::string& name, std::int64_t first, const at::Tensor& values);

}  // namespace lockstep
