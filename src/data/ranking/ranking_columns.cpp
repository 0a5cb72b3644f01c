#include "ranking_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "../formats/columns.h"
#include "../records/label_advice.h"
#include "../strings/excerpt.h"

namespace lockstep::data {
namespace {

// The likelier names come first.
constexpr std::array kQueryNames = {"query", "anchor", "question", "queries", "qtext"};
constexpr std::array kDocumentNames = {
    "positive", "positives", "pos",     "positive_passages", "documents", "docs",   "passages",
    "document", "doc",       "passage", "candidates",        "answers",   "answer", "atext"};
constexpr std::array kRankingLabelNames = {"label",     "labels",   "score",      "scores",
                                           "relevance", "relevant", "is_selected"};

bool names_ids(const std::string& folded) {
  return std::ranges::any_of(std::array{"_id", "_ids", "qid", "pid", "docid"},
                             [&](const char* end) { return folded.ends_with(end); });
}

}  // namespace

RankingColumns::Found RankingColumns::find(const Names& names, Guess guess) const {
  const auto named = [&](const std::string& given, std::span<const char* const> usual) {
    return given.empty() ? first_called(names, usual) : find_column(names, given);
  };
  const Names pair = settings_.pair_columns.empty() ? Names(2) : settings_.pair_columns;
  Found found{named(pair[0], kQueryNames), named(pair[1], kDocumentNames),
              named(settings_.label_column, kRankingLabelNames)};
  FoundColumns used = {found.query, found.documents, found.label};
  if (!settings_.group_column.empty()) used.push_back(find_column(names, settings_.group_column));
  Positions unknown;
  for (const std::size_t i : spare_columns(names, used)) {
    const std::string folded = fold(names[i]);
    if (folded.ends_with("score") || folded.ends_with("scores")) {
      ++found.left;
    } else if (!names_ids(folded)) {
      (names_negatives(names[i]) ? found.negatives : unknown).push_back(i);
    }
  }
  const std::size_t missing = (found.query ? 0 : 1) + (found.documents ? 0 : 1);
  found.left += unknown.size() - std::min(missing, unknown.size());
  if (guess == Guess::kNo || (found.query && found.documents) || !pair[0].empty()) return found;

  // A query that is also the group has been left out of `unknown`.
  if (!found.query && unknown.size() + 1 == missing && used.size() > 3 && used.back())
    unknown.insert(unknown.begin(), *used.back());
  if (unknown.size() < missing || (unknown.size() > missing && !by_position_)) return found;
  auto next = unknown.begin();
  if (!found.query) found.query = *next++;
  if (!found.documents) found.documents = *next++;
  found.negatives.insert(found.negatives.end(), next, unknown.end());
  return found;
}

Layout RankingColumns::layout() const {
  const Names pair = settings_.pair_columns.empty() ? Names(2) : settings_.pair_columns;
  Layout layout{.columns = {{"pair_columns", pair.at(0)}, {"pair_columns", pair.at(1)}}};
  if (!settings_.group_column.empty())
    layout.columns.push_back({"group_column", settings_.group_column});
  layout.infer_columns = [*this](const Names& names, Guess guess, FoundColumns& cells) {
    const Found found = find(names, guess);
    cells[kQueryCell] = found.query;
    cells[kDocumentsCell] = found.documents;
  };
  layout.find_more_columns = [*this](const Names& names) {
    const Found found = find(names, Guess::kYes);
    FoundColumns more = {found.label};
    more.insert(more.end(), found.negatives.begin(), found.negatives.end());
    return more;
  };
  layout.describe_guesses = [](const Names& names, const FoundColumns& certain,
                               const FoundColumns& taken) {
    if (certain[kQueryCell] && certain[kDocumentsCell]) return Names();
    return Names{
        fmt::format("pair_columns is not set; using {} as the query, and {} as its documents",
                    excerpt(names[*taken[kQueryCell]]), excerpt(names[*taken[kDocumentsCell]]))};
  };
  layout.takes_nested = layout.chooses_per_file = true;
  return layout;
}

}  // namespace lockstep::data
