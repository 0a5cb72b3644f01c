#include "ranked_lists.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "../sampling/permutation.h"
#include "lockstep/data/detail/relevance.h"

namespace lockstep::data {
namespace {

using Tokens = std::span<const TokenId>;

struct ListEntry {
  Tokens query, document;
  float label;
};

struct RankedList {
  std::vector<ListEntry> entries;
  RecordKind kind = RecordKind::kList;
  std::uint64_t group = 0;

  void add_negative(Tokens document) { entries.push_back({entries[0].query, document, 0}); }
};

RecordKind kind_of(const Example& record) { return static_cast<RecordKind>(record.label); }

/// The pairs of labels that differ.
std::int64_t ordered_pairs(std::vector<float> labels) {
  std::ranges::sort(labels);
  std::int64_t pairs = 0;
  for (const float label : labels)
    pairs += std::ranges::lower_bound(labels, label) - labels.begin();
  return pairs;
}

/// What the list adds to the divisor of a step's loss: the number of its terms.
std::int64_t loss_terms(const RankedList& list, PairLoss loss) {
  std::vector<float> labels(list.entries.size());
  std::ranges::transform(list.entries, labels.begin(), &ListEntry::label);
  switch (loss) {
    case PairLoss::kMultipleNegatives:
      return std::ranges::count_if(labels, [](float label) { return label >= kRelevantLabel; });
    case PairLoss::kLambda:
    case PairLoss::kRankNet:
      return ordered_pairs(std::move(labels));
    case PairLoss::kListNet:
      return 1;
    case PairLoss::kMarginMse:
      return std::ssize(labels) - 1;
    default:
      return std::ssize(labels);
  }
}

class RankedLists final : public Dataset {
 public:
  RankedLists(std::shared_ptr<const Dataset> records, ListSettings settings,
              std::optional<std::int64_t> limit, const Heartbeat& heartbeat)
      : records_(std::move(records)), settings_(std::move(settings)) {
    gather_groups(heartbeat);
    size_ = std::min(std::ssize(firsts_), limit.value_or(INT64_MAX));
    add_up(heartbeat);
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] DatasetTotals totals() const override { return totals_; }

  /// To be scored, positives without negatives get those of other queries: always the same ones.
  [[nodiscard]] Example at(std::int64_t index) const override {
    RankedList list = list_at(index);
    if (lacks_negatives(list)) add_other_positives(list, index);
    return joined(list);
  }

  [[nodiscard]] std::vector<Example> together(std::span<const std::int64_t> indices,
                                              std::uint64_t key) const override {
    std::vector<RankedList> lists(indices.size());
    std::vector<Tokens> pool;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      lists[i] = list_at(indices[i]);
      for (const ListEntry& entry : lists[i].entries) pool.push_back(entry.document);
    }
    std::vector<Example> examples(indices.size());
    std::int64_t own_start = 0;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const std::int64_t own = std::ssize(lists[i].entries);
      const std::int64_t others = std::ssize(pool) - own;
      const Permutation order(others, mix(key, indices[i]));
      for (std::int64_t turn = 0; turn < std::min(in_batch_negatives(), others); ++turn) {
        const std::int64_t drawn = order(turn);
        lists[i].add_negative(pool[drawn < own_start ? drawn : drawn + own]);
      }
      own_start += own;
      examples[i] = joined(lists[i]);
    }
    return examples;
  }

 private:
  static constexpr std::int64_t kNoRecord = -1;

  void gather_groups(const Heartbeat& heartbeat) {
    std::unordered_map<std::uint64_t, std::int64_t> last_of_group;
    next_.assign(records_->size(), kNoRecord);
    for (std::int64_t i = 0; i < records_->size(); ++i) {
      if (i % 65536 == 0) heartbeat();
      if (const Example record = records_->at(i); kind_of(record) == RecordKind::kPair) {
        const auto [last, is_new] = last_of_group.try_emplace(record.group, i);
        if (!is_new) {
          next_[std::exchange(last->second, i)] = i;
          continue;
        }
      }
      firsts_.push_back(i);
    }
  }

  [[nodiscard]] RankedList list_at(std::int64_t index) const {
    RankedList list;
    for (std::int64_t i = firsts_.at(index); i != kNoRecord; i = next_[i]) {
      const Example record = records_->at(i);
      list.kind = kind_of(record);
      list.group = record.group;
      for (const Sequence& document : std::span(record.sequences).subspan(1))
        list.entries.push_back({record.tokens, document.tokens, document.label});
    }
    return list;
  }

  [[nodiscard]] std::int64_t in_batch_negatives() const {
    return settings_.loss == PairLoss::kMultipleNegatives ? settings_.num_negatives : 0;
  }

  [[nodiscard]] bool lacks_negatives(const RankedList& list) const {
    return list.kind == RecordKind::kPositivesAndNegatives &&
           list.entries.back().label >= kRelevantLabel;
  }

  [[nodiscard]] std::int64_t scored_negatives() const {
    constexpr std::int64_t kMost = 100;
    return std::clamp(settings_.num_negatives, PairSettings().num_negatives, kMost);
  }

  void add_other_positives(RankedList& list, std::int64_t index) const {
    // Few tries find few others only if nearly all lists are of one query.
    constexpr std::int64_t kTriesPerNegative = 8;
    const Permutation order(size_, mix(0, index));
    const std::int64_t tries = std::min(size_, kTriesPerNegative * scored_negatives());
    for (std::int64_t turn = 0, found = 0; turn < tries && found < scored_negatives(); ++turn) {
      const Example other = records_->at(firsts_[order(turn)]);
      const Tokens document = other.sequences[1].tokens;
      const auto is_it = [&](const ListEntry& own) {
        return std::ranges::equal(own.document, document);
      };
      if (other.group == list.group || std::ranges::any_of(list.entries, is_it)) continue;
      list.add_negative(document);
      ++found;
    }
  }

  [[nodiscard]] Example joined(const RankedList& list, bool* cut = nullptr) const {
    const std::int64_t terms = std::min<std::int64_t>(loss_terms(list, settings_.loss), INT32_MAX);
    Example example{.group = list.group,
                    .targets = static_cast<std::int32_t>(terms),
                    .from_teacher = list.kind == RecordKind::kTeacherScores};
    for (const ListEntry& entry : list.entries) {
      PairEncoding pair = settings_.join(entry.query, entry.document);
      if (cut != nullptr && pair.cut) *cut = true;
      if (!settings_.has_segments)
        pair.second_type_start = static_cast<std::int32_t>(pair.ids.size());
      const auto ids = std::make_shared<const std::vector<TokenId>>(std::move(pair.ids));
      example.sequences.push_back({*ids, {}, pair.second_type_start, entry.label, ids});
    }
    example.tokens = example.sequences[0].tokens;
    example.second_type_start = example.sequences[0].second_type_start;
    example.label = example.sequences[0].label;
    return example;
  }

  /// Documents that will be drawn count with their mean length, and in the bounds with the longest.
  void add_up(const Heartbeat& heartbeat) {
    ListEntry longest{};
    bool draws_for_scoring = false;
    for (std::int64_t i = 0; i < size_; ++i) {
      if (i % 4096 == 0) heartbeat();
      const RankedList list = list_at(i);
      bool cut = false;
      count_example(totals_, joined(list, &cut));
      totals_.cut += cut ? 1 : 0;
      draws_for_scoring = draws_for_scoring || lacks_negatives(list);
      for (const ListEntry& entry : list.entries) {
        if (entry.query.size() > longest.query.size()) longest.query = entry.query;
        if (entry.document.size() > longest.document.size()) longest.document = entry.document;
      }
    }
    const std::int64_t others = std::min(size_, settings_.largest_step.value_or(size_)) - 1;
    const std::int64_t drawn =
        std::max(std::min(in_batch_negatives(), others * totals_.most_sequences),
                 draws_for_scoring ? std::min(scored_negatives(), size_ - 1) : 0);
    if (drawn <= 0 || size_ == 0) return;
    totals_.tokens += totals_.tokens / totals_.sequences * drawn * size_;
    totals_.sequences += drawn * size_;
    totals_.most_sequences += drawn;
    totals_.longest_sequence = std::ssize(settings_.join(longest.query, longest.document).ids);
    totals_.longest += drawn * totals_.longest_sequence;
  }

  std::shared_ptr<const Dataset> records_;
  ListSettings settings_;
  /// Each list's first record, and for each record the next of its list.
  std::vector<std::int64_t> firsts_, next_;
  std::int64_t size_ = 0;
  DatasetTotals totals_;
};

}  // namespace

std::shared_ptr<const Dataset> make_ranked_lists(std::shared_ptr<const Dataset> records,
                                                 ListSettings settings,
                                                 std::optional<std::int64_t> limit,
                                                 const Heartbeat& heartbeat) {
  return std::make_shared<const RankedLists>(std::move(records), std::move(settings), limit,
                                             heartbeat);
}

}  // namespace lockstep::data
