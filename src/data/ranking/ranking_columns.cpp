#include "ranking_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "../formats/columns.h"
#include "../records/column_words.h"
#include "../strings/excerpt.h"

namespace lockstep::data {
namespace {

// The likelier names come first.
constexpr std::array kQueryNames = {"query", "anchor", "question", "queries", "qtext"};
constexpr std::array kDocumentNames = {"positive",      "positives", "pos",     "positive_passages",
                                       "positive_ctxs", "documents", "docs",    "passages",
                                       "document",      "doc",       "passage", "candidates",
                                       "answers",       "answer",    "atext"};

}  // namespace

RankingColumns::Found RankingColumns::find_by_name(const Names& names) const {
  const auto named = [&](const std::string& given, std::span<const char* const> usual) {
    return given.empty() ? first_called(names, usual) : find_column(names, given);
  };
  const Names pair = settings_.pair_columns.empty() ? Names(2) : settings_.pair_columns;
  Found found{named(pair[0], kQueryNames), named(pair[1], kDocumentNames),
              named(settings_.label_column, kRankingLabelNames)};
  if (!settings_.group_column.empty()) found.group = find_column(names, settings_.group_column);
  FoundColumns used = {found.query, found.documents, found.label, found.group};
  for (const std::string& name : settings_.negative_columns)
    used.push_back(found.negatives.emplace_back(find_column(names, name)));
  for (const std::size_t i : spare_columns(names, used)) {
    // sentence-transformers' evaluator has `documents` beside `positive`.
    const bool has_rest =
        names[i] == "documents" && found.documents && names_positives(names[*found.documents]);
    if (settings_.negative_columns.empty() && (names_negatives(names[i]) || has_rest)) {
      found.negatives.emplace_back(i);
    } else if (!names_ids(names[i])) {
      (names_metadata(names[i]) ? found.metadata : found.unknown).push_back(i);
    }
  }
  return found;
}

RankingColumns::Found RankingColumns::find(const Names& names, Guess guess) const {
  Found found = find_by_name(names);
  if (guess == Guess::kNo || (found.query && found.documents) || !settings_.pair_columns.empty())
    return found;
  Positions& unknown = found.unknown;
  const std::size_t missing = (found.query ? 0 : 1) + (found.documents ? 0 : 1);
  // A query that is also the group has been left out of `unknown`.
  if (!found.query && unknown.size() + 1 == missing && found.group)
    unknown.insert(unknown.begin(), *found.group);
  if (unknown.size() < missing || (unknown.size() > missing && !by_position_)) return found;
  auto next = unknown.begin();
  if (!found.query) found.query = *next++;
  if (!found.documents) found.documents = *next++;
  unknown.erase(unknown.begin(), next);
  if (!found.negatives.empty()) return found;
  std::erase_if(unknown, [&](std::size_t i) {
    if (names_positives(names[i])) return false;
    found.negatives.emplace_back(i);
    return true;
  });
  return found;
}

Names RankingColumns::describe_guesses(const Names& names) const {
  const Found certain = find(names, Guess::kNo);
  const Found taken = find(names, Guess::kYes);
  Names notes;
  if (!certain.query || !certain.documents) {
    notes.push_back(
        fmt::format("pair_columns is not set; using {} as the query, and {} as its documents",
                    excerpt(names[*taken.query]), excerpt(names[*taken.documents])));
  }
  if (taken.unknown.empty() || !settings_.negative_columns.empty() ||
      !settings_.label_column.empty())
    return notes;
  Names unused;
  unused.reserve(taken.unknown.size());
  for (const std::size_t i : taken.unknown) unused.push_back(names[i]);
  notes.push_back(fmt::format(
      "the column(s) {} are not used; pair_columns, negative_columns and label_column choose",
      excerpts(unused)));
  return notes;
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
  layout.describe_guesses = [*this](const Names& names, const FoundColumns& /*certain*/,
                                    const FoundColumns& /*taken*/) {
    return describe_guesses(names);
  };
  layout.more_names = settings_.negative_columns;
  layout.more_names.push_back(settings_.label_column);
  layout.takes_nested = layout.chooses_per_file = true;
  return layout;
}

}  // namespace lockstep::data
