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
      count_example(totals_, examples_.at(index));
      totals_.cut += examples_.is_truncated(index) ? 1 : 0;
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
      block_size_(source.spec.encoder.blocks ? source.spec.encoder.max_length : 0),
      averages_tokens_(source.spec.layout.averages_tokens) {}

std::int64_t Examples::size() const {
  if (!are_blocks()) return std::ssize(store_->tables().example_ends);
  // A last block of one token would have nothing to predict.
  return (std::ssize(store_->tables().tokens) + block_size_ - 2) / block_size_;
}

Example Examples::at(std::int64_t index) const {
  return are_blocks() ? block(index) : record(index);
}

Example Examples::block(std::int64_t index) const {
  const auto rest = store_->tables().tokens.subspan(index * block_size_);
  const auto tokens = rest.first(std::min(block_size_, std::ssize(rest)));
  return {.tokens = tokens, .targets = static_cast<std::int32_t>(tokens.size()) - 1};
}

Example Examples::record(std::int64_t index) const {
  const auto& tables = store_->tables();
  const std::span<const StoreEntry> entries = tables.entries_of(index);
  const auto tokens_of = [&](const StoreEntry& entry) {
    return tables.tokens.subspan(entry.offset, entry.length);
  };
  const StoreEntry& first = entries[0];
  const std::span<const TokenSpan> first_targets = tables.spans_of(first);
  Example example{.tokens = tokens_of(first),
                  .first_target = first_targets.empty() ? 1 : first_targets[0].begin,
                  .second_type_start = first.second_type_start,
                  .label = labels_(first),
                  .group = first.group};
  for (const StoreEntry& entry : entries) {
    const std::span<const TokenSpan> targets = tables.spans_of(entry);
    for (const TokenSpan span : targets) example.targets += span.size();
    if (tables.is_simple(index)) continue;
    example.sequences.push_back({tokens_of(entry),
                                 {targets.begin(), targets.end()},
                                 entry.second_type_start,
                                 labels_(entry)});
  }
  if (!averages_tokens_) example.targets = 1;
  return example;
}

bool Examples::is_truncated(std::int64_t index) const {
  return !are_blocks() && store_->tables().entries_of(index)[0].truncated != 0;
}

std::shared_ptr<const Dataset> make_dataset(Examples examples, Selection selection,
                                            std::optional<std::int64_t> limit,
                                            const Heartbeat& heartbeat) {
  return std::make_shared<const StoreDataset>(std::move(examples), std::move(selection), limit,
                                              heartbeat);
}

}  // namespace lockstep::data
