#include "columns.h"

#include <algorithm>
#include <array>
#include <set>

#include "../strings/excerpt.h"
#include "../strings/number.h"
#include "../strings/unicode.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::size_t kLongestName = 200;
constexpr std::array kRowNumbers = {"", "id", "idx", "index", "pairid", "unnamed:0", "indexlevel0"};

std::string normalized(std::string_view name) {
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

Positions columns_called(const Names& names, std::string_view name) {
  Positions exact = positions_where(names, [&](std::size_t i) { return names[i] == name; });
  if (!exact.empty()) return exact;
  const std::string wanted = normalized(name);
  return positions_where(names, [&](std::size_t i) { return normalized(names[i]) == wanted; });
}

bool is_among(std::string_view name, std::span<const char* const> list) {
  return std::ranges::find(list, normalized(name)) != list.end();
}

}  // namespace

std::optional<std::size_t> only(const Positions& positions) {
  if (positions.size() != 1) return std::nullopt;
  return positions.front();
}

Positions columns_among(const Names& names, std::span<const char* const> list) {
  return positions_where(names, [&](std::size_t i) { return is_among(names[i], list); });
}

std::optional<std::size_t> first_called(const Names& names, std::span<const char* const> list) {
  for (const char* name : list) {
    if (const auto found = find_column(names, name)) return found;
  }
  return std::nullopt;
}

Positions spare_columns(const Names& names, std::span<const std::optional<std::size_t>> used) {
  return positions_where(names, [&](std::size_t i) {
    return std::ranges::find(used, std::optional(i)) == used.end() &&
           !is_among(names[i], kRowNumbers);
  });
}

std::optional<std::size_t> infer_single_column(const Names& names, std::string_view usual,
                                               Guess guess) {
  if (const auto named = find_column(names, usual)) return named;
  return guess == Guess::kYes ? only(spare_columns(names, {})) : std::nullopt;
}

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

ColumnRequest::ColumnRequest(const Layout& layout, Names column_names, DataRules rules,
                             Names earlier)
    : layout_(&layout),
      column_names_(std::move(column_names)),
      rules_(rules),
      earlier_(std::move(earlier)) {
  std::set<std::string> names(layout.more_names.begin(), layout.more_names.end());
  for (const Column& column : layout.columns) names.insert(column.name);
  std::ranges::copy_if(names, std::back_inserter(dotted_names_),
                       [](const std::string& name) { return name.find('.') != std::string::npos; });
}

std::optional<std::size_t> ColumnRequest::label_cell() const {
  const auto found = std::ranges::find(layout_->columns, "label_column", &Column::key);
  if (found == layout_->columns.end()) return std::nullopt;
  return found - layout_->columns.begin();
}

void ColumnRequest::name_classes(const std::filesystem::path& file, const Names& classes) {
  if (!class_names_.empty() && class_names_ != classes) {
    throw InputError("{} numbers the classes {}, but an earlier file {}; use one order in all",
                     file.string(), excerpts(classes), excerpts(class_names_));
  }
  class_names_ = classes;
}

std::string_view ColumnRequest::name_of(std::size_t column) const {
  const std::string& given = layout_->columns[column].name;
  return given.empty() && !earlier_.empty() ? earlier_[column] : given;
}

FoundColumns ColumnRequest::find(const Names& names, Guess guess) const {
  FoundColumns found(size());
  if (!earlier_.empty()) {
    for (std::size_t i = 0; i < size(); ++i) found[i] = find_column(names, name_of(i));
    if (!keeps_every_row() || std::ranges::count(found, std::optional<std::size_t>()) == 0)
      return found;
    // A file to score may come from elsewhere, so the usual names will do as well.
    guess = Guess::kNo;
  }
  for (std::size_t i = 0; i < size(); ++i) {
    const std::string& name = layout_->columns[i].name;
    found[i] = name.empty() ? std::nullopt : find_column(names, name);
  }
  if (layout_->infer_columns) layout_->infer_columns(names, guess, found);
  // Version 1 kept the file's order.
  if (layout_->order_columns && rules_ != DataRules::kVersion1)
    layout_->order_columns(names, found);
  return found;
}

FoundColumns ColumnRequest::find_optional(const Names& names) const {
  FoundColumns found;
  for (const std::string& name : layout_->optional_columns)
    found.push_back(find_column(names, name));
  if (layout_->find_more_columns)
    std::ranges::copy(layout_->find_more_columns(names), std::back_inserter(found));
  return found;
}

std::optional<Positions> ColumnRequest::match(const Names& names, Guess guess) const {
  Positions positions;
  for (const auto& position : find(names, guess)) {
    if (!position) return std::nullopt;
    positions.push_back(*position);
  }
  return positions;
}

void ColumnRequest::choose(const Names& names, std::vector<std::string>& notes) {
  const FoundColumns taken = find(names, Guess::kYes);
  if (layout_->describe_guesses) {
    std::ranges::move(layout_->describe_guesses(names, find(names, Guess::kNo), taken),
                      std::back_inserter(notes));
  }
  if (!chosen_.empty()) return;
  for (const auto& position : taken) chosen_.push_back(names[*position]);
  if (layout_->find_more_columns) {
    for (const auto& position : layout_->find_more_columns(names)) {
      if (position) chosen_.push_back(names[*position]);
    }
  }
  // In version 1, each file chose its own.
  if (earlier_.empty() && rules_ != DataRules::kVersion1 && !layout_->chooses_per_file)
    earlier_ = chosen_;
}

std::string ColumnRequest::explain(const Names& names) const {
  const std::string listed = "the columns are " + excerpts(names);
  for (std::size_t i = 0; i < size(); ++i) {
    const std::string_view name = name_of(i);
    if (name.empty() || find_column(names, name)) continue;
    const std::string& key = layout_->columns[i].key;
    const char* count = columns_called(names, name).empty() ? "no" : "more than one";
    if (!layout_->columns[i].name.empty()) {
      return fmt::format("{} names {}, but there is {} such column; {}", key, excerpt(name), count,
                         listed);
    }
    return fmt::format(
        "the job's first file is read by the column {}, but this one has {} such column; {}; {}",
        excerpt(name), count,
        keeps_every_row() ? "set " + key : "give the columns the same names in every file", listed);
  }
  if (layout_->explain_unsuitable) {
    const std::string cause = layout_->explain_unsuitable(names);
    if (!cause.empty()) return fmt::format("{}; {}", cause, listed);
  }
  const FoundColumns found = find(names, Guess::kYes);
  const auto is_open = [](const auto& position) { return !position; };
  const auto open = std::ranges::find_if(found, is_open);
  const Column& column = layout_->columns[open == found.end() ? 0 : open - found.begin()];
  if (std::ranges::count_if(found, is_open) > std::ssize(spare_columns(names, found))) {
    return fmt::format("too few columns are left for {}; {}", column.key, listed);
  }
  const bool may_answer = column.key == "text_column" && layout_->has_targets;
  return fmt::format("set {} to say what to read{}; {}", column.key,
                     may_answer ? ", or prompt_column and response_column" : "", listed);
}

}  // namespace lockstep::data
