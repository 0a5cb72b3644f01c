#include "store_dataset.h"

#include <algorithm>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

class StoreDataset final : public Dataset {
 public:
  StoreDataset(Examples examples, Selection selection, std::optional<std::int64_t> limit,
               const Heartbeat& heartbeat)
      : examples_(std::move(examples)),
        mode_(selection.mode),
        listed_(std::move(selection.indices)),
        size_(std::ssize(listed_)) {
    if (mode_ == Selection::Mode::kAllBut) {
      size_ = examples_.size() - size_;
      for (std::int64_t i = 0; i < std::ssize(listed_); ++i) listed_[i] -= i;
    }
    size_ = std::min(size_, limit.value_or(size_));
    add_up(heartbeat);
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] DatasetTotals totals() const override { return totals_; }

  [[nodiscard]] Example at(std::int64_t index) const override {
    if (index < 0 || index >= size_) throw Error("there is no example {} among {}", index, size_);
    return examples_.at(source_index(index));
  }

 private:
  [[nodiscard]] std::int64_t source_index(std::int64_t index) const {
    if (mode_ == Selection::Mode::kOnly) return listed_[index];
    return index + (std::ranges::upper_bound(listed_, index) - listed_.begin());
  }

  void add_up(const Heartbeat& heartbeat) {
    for (std::int64_t i = 0; i < size_; ++i) {
      const std::int64_t index = source_index(i);
      const std::int64_t length = std::ssize(examples_.at(index).tokens);
      totals_.tokens += length;
      totals_.longest = std::max(totals_.longest, length);
      totals_.cut += examples_.is_cut(index) ? 1 : 0;
      if (i % 65536 == 0) heartbeat();
    }
  }

  Examples examples_;
  Selection::Mode mode_;
  /// kOnly: the indices. kAllBut: for each example left out, how many are kept before it.
  std::vector<std::int64_t> listed_;
  std::int64_t size_;
  DatasetTotals totals_;
};

}  // namespace

Examples::Examples(const Source& source, LabelMap labels)
    : store_(source.store),
      labels_(std::move(labels)),
      block_size_(source.recipe.block_size.value_or(0)),
      pairs_(is_pair(source.recipe.kind)) {}

std::int64_t Examples::size() const {
  if (!are_blocks()) return std::ssize(store_->entries());
  // A last block of one token would have nothing to predict.
  return (std::ssize(store_->tokens()) + block_size_ - 2) / block_size_;
}

Example Examples::at(std::int64_t index) const {
  Example example;
  if (are_blocks()) {
    const auto rest = store_->tokens().subspan(index * block_size_);
    example.tokens = rest.first(std::min(block_size_, std::ssize(rest)));
  } else {
    const StoreEntry& entry = store_->entries()[index];
    example.tokens = store_->tokens().subspan(entry.offset, entry.length);
    (pairs_ ? example.second_type_start : example.first_target) = entry.boundary;
    example.label = labels_(entry);
    example.group = entry.group;
  }
  const auto length = static_cast<std::int32_t>(example.tokens.size());
  example.targets = pairs_ ? 1 : length - example.first_target;
  return example;
}

bool Examples::is_cut(std::int64_t index) const {
  return !are_blocks() && store_->entries()[index].cut != 0;
}

std::shared_ptr<const Dataset> make_dataset(Examples examples, Selection selection,
                                            std::optional<std::int64_t> limit,
                                            const Heartbeat& heartbeat) {
  return std::make_shared<const StoreDataset>(std::move(examples), std::move(selection), limit,
                                              heartbeat);
}

}  // namespace lockstep::data
