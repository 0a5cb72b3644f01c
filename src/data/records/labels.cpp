#include "labels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "../formats/columns.h"
#include "../io/input_error.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "column_words.h"
#include "label_advice.h"

namespace lockstep::data {
namespace {

using Indices = std::map<std::string, double>;

const Names& names_in(const Source& source) { return source.store->summary().label_names; }

std::pair<double, double> span_of(const Source& source) {
  const auto [least, most] = std::ranges::minmax(source.store->entries(), {}, &StoreEntry::label);
  return {least.label, most.label};
}

/// Whether the labels are the whole numbers from `first` up, with none missing.
bool counts_from(const Source& source, double first) {
  constexpr double kMostClasses = 10'000;
  const auto [least, most] = span_of(source);
  if (least != first || most > kMostClasses) return false;
  std::set<double> seen;
  for (const StoreEntry& entry : source.store->entries()) {
    if (entry.label != std::floor(entry.label)) return false;
    seen.insert(entry.label);
  }
  return static_cast<double>(seen.size()) == most - least + 1;
}

/// SNLI, GLUE and pandas give a row that has no label one of these.
bool marks_no_label(const Source& source, const StoreEntry& entry) {
  static constexpr std::array kMarks = {"-", "--", "?", "n/a", "na", "nan", "<na>", "null"};
  if (is_numeric(entry)) return entry.label == -1;
  const Names& names = names_in(source);
  const std::string name = fold(names[entry.label_name]);
  if (name == "-" && std::ranges::find(names, "+") != names.end()) return false;
  return std::ranges::find(kMarks, name) != kMarks.end();
}

/// `if_real` is the advice for labels from -1 to 1.
void refuse_marks_of_no_label(const Source& source,
                              std::string_view if_real = "number the classes from 0") {
  const auto is_mark = [&](const StoreEntry& e) { return marks_no_label(source, e); };
  const StoreEntry* mark = first_where(source, is_mark);
  if (mark == nullptr) return;
  // Among other negative numbers, -1 is a score.
  if (is_numeric(*mark) &&
      first_where(source, [](const StoreEntry& e) { return e.label < 0 && e.label != -1; }))
    return;
  const auto entries = source.store->entries();
  const auto count = std::ranges::count_if(entries, is_mark);
  if (count == std::ssize(entries)) {
    reject_label(
        source, *mark,
        fmt::format("stands for no label, and no row has one; leave the file out of {}, and use "
                    "`train score` for its predictions",
                    source.spec.key));
  }
  const bool may_be_real = names_in(source).empty() && span_of(source).second == 1;
  reject_label(
      source, *mark,
      fmt::format("usually stands for no label; remove the {} such row(s), or leave their label "
                  "empty to skip them{}",
                  count, may_be_real ? fmt::format("; if it is a real label, {}", if_real) : ""));
}

void refuse_texts_as_labels(const Source& source) {
  constexpr std::size_t kFewClasses = 20;
  const Names& names = names_in(source);
  if (names.empty()) return;
  const StoreEntry& first = *first_where(source, std::not_fn(is_numeric));
  const Names& columns = source.store->summary().columns;
  const auto& wanted = source.spec.layout.columns;
  const std::size_t label =
      std::ranges::find(wanted, "label_column", &Column::key) - wanted.begin();
  const bool named = label < columns.size();
  const std::string what =
      fmt::format("is a text, not a score or a class{}",
                  named ? fmt::format(" (the column is {})", excerpt(columns[label])) : "");
  const auto sentences =
      std::ranges::count_if(names, [](const std::string& name) { return looks_like_data({name}); });
  const std::size_t rows = source.store->entries().size();
  const bool texts =
      2 * sentences > std::ssize(names) || (names.size() > kFewClasses && 2 * names.size() > rows);
  if (named && names_negatives(columns[label]) &&
      (texts || names.size() > 2 || names.size() == rows)) {
    reject_label(source, first, fmt::format("{}; {}", what, kAdviceOnTriplets));
  }
  if (texts) reject_label(source, first, fmt::format("{}; {}", what, kAdviceOnTextsAsLabels));
}

/// For labels that do not fit the job: reports a cause that no other `num_labels` would cure.
void refuse_what_is_no_label(const Source& source) {
  // Among numbers, a few texts are typing errors.
  if (first_where(source, is_numeric) == nullptr) refuse_texts_as_labels(source);
  refuse_marks_of_no_label(source);
}

Indices index_names(const Names& names) {
  Indices indices;
  for (const std::string& name : names) indices.emplace(fold(name), indices.size());
  return indices;
}

bool covers(const Indices& indices, const Source& source) {
  return std::ranges::all_of(names_in(source),
                             [&](const std::string& name) { return indices.contains(fold(name)); });
}

/// Where labels are both numbers and names, reports the rarer kind as the mistake.
void refuse_mixed_labels(const Source& source) {
  const auto entries = source.store->entries();
  const auto numbers = std::ranges::count_if(entries, is_numeric);
  if (numbers == 0 || numbers == std::ssize(entries)) return;
  const bool mostly_names = 2 * numbers < std::ssize(entries);
  if (mostly_names) refuse_texts_as_labels(source);
  refuse_marks_of_no_label(source);
  if (mostly_names) {
    reject_label(source, *first_where(source, is_numeric),
                 "is a number, but most labels are names");
  }
  reject_label(source, *first_where(source, std::not_fn(is_numeric)),
               "is not a number such as 3 or 0.75, as the other labels are");
}

LabelMap map_names(const Source& source, const Indices& indices) {
  LabelMap map;
  for (const std::string& name : names_in(source)) map.named.push_back(indices.at(fold(name)));
  return map;
}

LabelMap map_scores(const Source& source, LabelRange range) {
  if (const Names& names = names_in(source); !names.empty()) {
    for (const Indices& truth : {index_names({"false", "true"}), index_names({"no", "yes"})}) {
      if (covers(truth, source)) return map_names(source, truth);
    }
    refuse_what_is_no_label(source);
    const StoreEntry& first = source.store->entries().front();
    if (!is_training(source))
      reject_label(source, first, "is not a number, but the model gives a score");
    if (names.size() == 1)
      reject_label(source, first, "is not a number, and there is no other class");
    reject_label(source, first,
                 fmt::format("is not a number; to learn the classes {}, set num_labels: {}",
                             excerpts(names), names.size()));
  }
  const auto outside = [&](const StoreEntry& e) {
    return e.label < range.low || e.label > range.high;
  };
  if (const StoreEntry* entry = first_where(source, outside)) {
    if (range.low > -1) refuse_marks_of_no_label(source, "set label_range: [-1, 1]");
    const auto [least, most] = span_of(source);
    const bool classes = is_training(source) && counts_from(source, 0);
    reject_label(
        source, *entry,
        fmt::format(
            "is outside label_range [{}, {}]; the labels go from {} to {}, so correct "
            "them or set label_range to their scale{}",
            range.low, range.high, least, most,
            classes ? fmt::format("; if they are classes, set num_labels: {}", most + 1) : ""));
  }
  return {.low = range.low, .width = range.high - range.low};
}

void check_class_numbers(const Source& source, std::int64_t classes) {
  const auto no_index = [](const StoreEntry& e) {
    return !is_numeric(e) || e.label < 0 || e.label != std::floor(e.label);
  };
  if (const StoreEntry* entry = first_where(source, no_index)) {
    refuse_what_is_no_label(source);
    const bool scores = is_training(source) && is_numeric(*entry);
    reject_label(source, *entry,
                 fmt::format("is not a class number from 0 to {}{}", classes - 1,
                             scores ? "; for scores, set num_labels: 1 and label_range" : ""));
  }
  const auto beyond = [&](const StoreEntry& e) { return e.label >= static_cast<double>(classes); };
  if (const StoreEntry* entry = first_where(source, beyond)) {
    std::string advice = "correct it";
    if (counts_from(source, 1)) advice = "these count from 1, so subtract 1 from each";
    if (is_training(source) && counts_from(source, 0)) {
      advice += fmt::format(" or set num_labels: {}", span_of(source).second + 1);
    }
    reject_label(
        source, *entry,
        fmt::format("is too high for {} classes, which count from 0; {}", classes, advice));
  }
}

}  // namespace

void reject_label(const Source& source, const StoreEntry& entry, std::string_view why) {
  const std::string label =
      is_numeric(entry) ? fmt::to_string(entry.label) : excerpt(names_in(source)[entry.label_name]);
  fail_at(source.spec.files.at(entry.file).path, entry.line, "the label {} {}", label, why);
}

void refuse_what_is_no_class(const Source& source) {
  refuse_mixed_labels(source);
  refuse_what_is_no_label(source);
}

Names sorted_label_names(std::span<const Source> sources) {
  std::set<std::string> folded;
  Names names;
  for (const Source& source : sources) {
    if (names_in(source).empty() != names_in(sources[0]).empty()) {
      throw InputError(
          "train_file: of {} and {}, one names its classes and the other numbers them; "
          "use the same labels in both",
          sources[0].spec.name, source.spec.name);
    }
    std::ranges::copy_if(names_in(source), std::back_inserter(names),
                         [&](const std::string& name) { return folded.insert(fold(name)).second; });
  }
  std::ranges::sort(names);
  return names;
}

Names choose_class_names(std::span<const Source> sources, const CorpusOptions& options) {
  for (const Source& source : sources) refuse_mixed_labels(source);
  if (options.num_labels == 1 || sources.empty()) return {};
  Names names = sorted_label_names(training_sources(sources));
  if (names_in(sources[0]).empty()) return {};

  const Source& first = sources[0];
  const bool training = is_training(first);
  const Indices known = index_names(options.label_names);
  const auto is_known = [&](const std::string& name) { return known.contains(fold(name)); };
  if (std::ssize(known) == options.num_labels && std::ranges::all_of(names, is_known)) {
    return options.label_names;
  }
  if (!training) {
    refuse_what_is_no_label(first);
    reject_label(
        first, first.store->entries().front(),
        "is a name, but the model has no names for its classes; give the classes as numbers");
  }
  if (std::ssize(names) != options.num_labels) {
    refuse_what_is_no_label(first);
    throw InputError("train_file has {} class(es) ({}), but num_labels is {}; {}", names.size(),
                     excerpts(names), options.num_labels,
                     names.size() == 1 ? "training needs examples of every class"
                                       : fmt::format("set num_labels: {}", names.size()));
  }
  return names;
}

LabelMap map_labels(const Source& source, const Names& class_names, LabelRange range,
                    std::int64_t num_labels) {
  if (num_labels == 1) return map_scores(source, range);
  if (class_names.empty() || names_in(source).empty()) {
    check_class_numbers(source, num_labels);
    return {};
  }
  const Indices indices = index_names(class_names);
  if (!covers(indices, source)) {
    refuse_what_is_no_label(source);
    const auto unknown = [&](const StoreEntry& e) {
      return !indices.contains(fold(names_in(source)[e.label_name]));
    };
    reject_label(source, *first_where(source, unknown),
                 fmt::format("is not one of the classes {}", excerpts(class_names)));
  }
  return map_names(source, indices);
}

}  // namespace lockstep::data
