#include "columns.h"

#include <algorithm>
#include <array>

#include "lockstep/base/error.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

constexpr std::size_t kLabelCell = 2;
constexpr std::size_t kGroupCell = 3;
constexpr std::size_t kLongestName = 200;

constexpr std::array kUsualLabels = {"label", "labels", "score"};
constexpr std::array kRowNumbers = {"", "id", "idx", "index", "pairid", "unnamed:0"};
constexpr std::array<std::array<std::string_view, 2>, 10> kUsualPairs = {{
    {"sentence1", "sentence2"},
    {"sentence_a", "sentence_b"},
    {"text1", "text2"},
    {"text_a", "text_b"},
    {"text", "text_pair"},
    {"question1", "question2"},
    {"question", "answer"},
    {"query", "passage"},
    {"query", "document"},
    {"premise", "hypothesis"},
}};

std::string loose(std::string_view name) {
  if (name.size() > kLongestName) return std::string(name);
  std::string folded = fold(name);
  std::erase_if(folded, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '"'; });
  return folded;
}

template <class Predicate>
Positions positions_where(const Names& names, Predicate predicate) {
  Positions positions;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (predicate(i)) positions.push_back(i);
  }
  return positions;
}

std::optional<std::size_t> only(const Positions& positions) {
  if (positions.size() != 1) return std::nullopt;
  return positions.front();
}

Positions columns_called(const Names& names, std::string_view name) {
  Positions exact = positions_where(names, [&](std::size_t i) { return names[i] == name; });
  if (!exact.empty()) return exact;
  const std::string wanted = loose(name);
  return positions_where(names, [&](std::size_t i) { return loose(names[i]) == wanted; });
}

bool is_among(std::string_view name, std::span<const char* const> list) {
  return std::ranges::find(list, loose(name)) != list.end();
}

/// The columns that have no use yet and are not row numbers.
Positions spare_columns(const Names& names, std::span<const std::optional<std::size_t>> used) {
  return positions_where(names, [&](std::size_t i) {
    return std::ranges::find(used, std::optional(i)) == used.end() &&
           !is_among(names[i], kRowNumbers);
  });
}

/// The columns of every usual pair that is there.
Positions usual_pairs(const Names& names) {
  Positions positions;
  for (const auto& [first_name, second_name] : kUsualPairs) {
    const auto first = find_column(names, first_name);
    const auto second = find_column(names, second_name);
    if (first && second) positions.insert(positions.end(), {*first, *second});
  }
  return positions;
}

}  // namespace

std::optional<std::size_t> find_column(const Names& names, std::string_view name) {
  return only(columns_called(names, name));
}

bool looks_like_data(const Names& names) {
  return std::ranges::any_of(names, [](std::string_view name) {
    name = strip(name);
    const auto spaces = std::ranges::count(name, ' ');
    const bool sentence = (spaces > 0 && name.find_last_of(".!?") == name.size() - 1) ||
                          name.ends_with("。") || name.ends_with("！") || name.ends_with("？");
    return sentence || spaces >= 3 || name.size() > 40 || parse_number(name, true);
  });
}

ColumnRequest::ColumnRequest(const Job& job, RecordKind kind)
    : kind_(kind), label_column_(job.pairs.label_column), column_names_(job.data.column_names) {
  if (kind == RecordKind::kText) {
    wanted_ = {{"text_column", job.text.text_column}};
    return;
  }
  if (kind == RecordKind::kPromptResponse) {
    wanted_ = {{"prompt_column", job.text.prompt_column},
               {"response_column", job.text.response_column}};
    return;
  }
  const Names pair = job.pairs.pair_columns.empty() ? Names(2) : job.pairs.pair_columns;
  wanted_ = {{"pair_columns", pair.at(0)}, {"pair_columns", pair.at(1)}};
  if (kind == RecordKind::kPairToScore) return;
  wanted_.push_back({"label_column", label_column_});
  if (!job.pairs.group_column.empty()) wanted_.push_back({"group_column", job.pairs.group_column});
}

ColumnRequest::Found ColumnRequest::find(const Names& names, Guess guess) const {
  Found found;
  for (const Wanted& wanted : wanted_) {
    found.push_back(wanted.name.empty() ? std::nullopt : find_column(names, wanted.name));
  }
  if (kind_ == RecordKind::kText && wanted_[0].name.empty()) {
    found[0] = find_column(names, "text");
    if (!found[0] && guess == Guess::kYes) found[0] = only(spare_columns(names, {}));
  }
  if (is_pair(kind_)) infer_pair(names, guess, found);
  return found;
}

void ColumnRequest::infer_pair(const Names& names, Guess guess, Found& found) const {
  // Pairs to score need no label, but a label column must not be mistaken for a text.
  found.resize(kGroupCell + 1);
  const Positions usual_labels =
      positions_where(names, [&](std::size_t i) { return is_among(names[i], kUsualLabels); });
  found[kLabelCell] =
      label_column_.empty() ? only(usual_labels) : find_column(names, label_column_);

  if (wanted_[0].name.empty()) {
    Positions pair = usual_pairs(names);
    if (pair.empty() && guess == Guess::kYes && usual_labels.size() < 2) {
      pair = spare_columns(names, found);
      // The query may be both the group and the first text.
      if (pair.size() < 2) pair = spare_columns(names, std::span(found).first(kGroupCell));
    }
    if (pair.size() == 2) std::ranges::copy(pair, found.begin());
  }
  if (label_column_.empty() && usual_labels.empty() && guess == Guess::kYes) {
    found[kLabelCell] = only(spare_columns(names, found));
  }
  found.resize(size());
}

std::optional<Positions> ColumnRequest::match(const Names& names, Guess guess) const {
  Positions positions;
  for (const auto& position : find(names, guess)) {
    if (!position) return std::nullopt;
    positions.push_back(*position);
  }
  return positions;
}

void ColumnRequest::note_guesses(const Names& names, std::vector<std::string>& notes) const {
  const Found sure = find(names, Guess::kNo);
  const auto taken = match(names, Guess::kYes);
  if (!taken) return;
  const auto name = [&](std::size_t cell) { return excerpt(names[(*taken)[cell]]); };
  if (!is_pair(kind_)) {
    if (!sure[0] && names[taken->front()].find(' ') != std::string::npos) {
      notes.push_back(fmt::format(
          "{} is taken for the column's name; if it is a text, set column_names", name(0)));
    }
    return;
  }
  if (!sure[0]) {
    notes.push_back(fmt::format("pair_columns is not set; using {} and {}", name(0), name(1)));
  }
  if (size() > kLabelCell && !sure[kLabelCell]) {
    notes.push_back(fmt::format("label_column is not set; using {}", name(kLabelCell)));
  }
}

std::string ColumnRequest::explain(const Names& names) const {
  const std::string listed = "the columns are " + excerpts(names);
  for (const auto& [key, name] : wanted_) {
    if (name.empty() || find_column(names, name)) continue;
    const bool missing = columns_called(names, name).empty();
    return fmt::format("{} names {}, but there is {} such column; {}", key, excerpt(name),
                       missing ? "no" : "more than one", listed);
  }
  const Found found = find(names, Guess::kYes);
  const auto open = std::ranges::find_if(found, [](const auto& position) { return !position; });
  const Wanted& wanted = open == found.end() ? wanted_[0] : wanted_[open - found.begin()];
  return fmt::format("set {} to say what to read; {}", wanted.key, listed);
}

}  // namespace lockstep::data
