#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "../records/labels.h"
#include "lockstep/data/dataset.h"

namespace lockstep::data {

/// All the examples of one source: its blocks or its records.
class Examples {
 public:
  Examples(const Source& source, LabelMap labels);

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Example at(std::int64_t index) const;
  [[nodiscard]] bool is_truncated(std::int64_t index) const;
  [[nodiscard]] bool are_blocks() const { return block_size_ > 0; }

 private:
  [[nodiscard]] Example block(std::int64_t index) const;
  [[nodiscard]] Example record(std::int64_t index) const;

  std::shared_ptr<const TokenStore> store_;
  LabelMap labels_;
  std::int64_t block_size_;
  bool averages_tokens_;
};

/// Some of a source's examples, in their order. No example is copied.
struct Selection {
  enum class Mode { kOnly, kAllBut };

  Mode mode = Mode::kAllBut;
  /// Ascending.
  std::vector<std::int64_t> indices;
};

/// The first `limit` of the selected examples.
std::shared_ptr<const Dataset> make_dataset(Examples examples, Selection selection,
                                            std::optional<std::int64_t> limit,
                                            const Heartbeat& heartbeat);

}  // namespace lockstep::data
