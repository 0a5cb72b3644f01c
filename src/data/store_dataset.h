#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "labels.h"
#include "lockstep/data/dataset.h"

namespace lockstep::data {

/// All the examples of one source: its blocks or its records.
class Examples {
 public:
  Examples(const Source& source, LabelMap labels);

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Example at(std::int64_t index) const;
  [[nodiscard]] bool is_cut(std::int64_t index) const;
  [[nodiscard]] bool are_blocks() const { return block_size_ > 0; }

 private:
  std::shared_ptr<const TokenStore> store_;
  LabelMap labels_;
  std::int64_t block_size_;
  bool pairs_;
};

/// Some of a source's examples, in their order. Its memory is that of the list alone.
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
