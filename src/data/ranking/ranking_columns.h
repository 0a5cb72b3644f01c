#pragma once

#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

/// A record's cells. The group is there only with `group_column`, and the negatives come last.
enum RankingCell : std::size_t { kQueryCell, kDocumentsCell, kRankingGroupCell };

/// Which of a file's columns hold what. The names are those that sentence-transformers' data sets
/// and FlagEmbedding use.
class RankingColumns {
 public:
  /// With `by_position`, columns of unknown names after the second are negatives.
  RankingColumns(PairSettings settings, bool by_position)
      : settings_(std::move(settings)), by_position_(by_position) {}

  /// A layout with these columns, and nothing else yet.
  [[nodiscard]] Layout layout() const;
  [[nodiscard]] std::size_t label_cell() const {
    return kRankingGroupCell + (settings_.group_column.empty() ? 0 : 1);
  }
  [[nodiscard]] std::size_t first_negative_cell() const { return label_cell() + 1; }
  /// Whether any column is left that could hold labels.
  [[nodiscard]] bool leaves_columns(const Names& names) const {
    const Found found = find(names, Guess::kYes);
    return !found.unknown.empty() || !found.metadata.empty();
  }

 private:
  struct Found {
    std::optional<std::size_t> query, documents, label, group;
    FoundColumns negatives;
    /// The columns that are left, apart from ids.
    std::vector<std::size_t> metadata, unknown;
  };
  [[nodiscard]] Found find_by_name(const Names& names) const;
  [[nodiscard]] Found find(const Names& names, Guess guess) const;
  [[nodiscard]] Names describe_guesses(const Names& names) const;

  PairSettings settings_;
  bool by_position_;
};

}  // namespace lockstep::data
