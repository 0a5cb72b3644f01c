#include "labels.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "input_error.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

using Indices = std::map<std::string, double>;

const Names& names_in(const Source& source) { return source.store->summary().label_names; }

bool is_numeric(const StoreEntry& entry) { return entry.label_name == StoreEntry::kNumericLabel; }

template <class Predicate>
const StoreEntry* first_where(const Source& source, Predicate predicate) {
  const auto entries = source.store->entries();
  const auto found = std::ranges::find_if(entries, predicate);
  return found == entries.end() ? nullptr : &*found;
}

[[noreturn]] void reject(const Source& source, const StoreEntry& entry, std::string_view why) {
  const std::string label =
      is_numeric(entry) ? fmt::to_string(entry.label) : excerpt(names_in(source)[entry.label_name]);
  fail_at(source.recipe.files[entry.file].path, entry.line, "the label {} {}", label, why);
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

/// Whichever kind is rarer is the mistake.
void refuse_mixed_labels(const Source& source) {
  const auto entries = source.store->entries();
  const auto numbers = std::ranges::count_if(entries, is_numeric);
  if (numbers == 0 || numbers == std::ssize(entries)) return;
  if (2 * numbers < std::ssize(entries)) {
    reject(source, *first_where(source, is_numeric), "is a number, but most labels are names");
  }
  reject(source, *first_where(source, std::not_fn(is_numeric)),
         "is not a number such as 3 or 0.75, as the other labels are");
}

std::pair<double, double> span_of(const Source& source) {
  const auto [least, most] = std::ranges::minmax(source.store->entries(), {}, &StoreEntry::label);
  return {least.label, most.label};
}

LabelMap map_names(const Source& source, const Indices& indices) {
  LabelMap map;
  for (const std::string& name : names_in(source)) map.named.push_back(indices.at(fold(name)));
  return map;
}

LabelMap map_scores(const Source& source, const std::vector<double>& range) {
  if (const Names& names = names_in(source); !names.empty()) {
    for (const Indices& truth : {index_names({"false", "true"}), index_names({"no", "yes"})}) {
      if (covers(truth, source)) return map_names(source, truth);
    }
    reject(source, source.store->entries().front(),
           fmt::format("is not a number; to learn the classes {}, set num_labels: {}",
                       excerpts(names), names.size()));
  }
  const auto outside = [&](const StoreEntry& e) {
    return e.label < range[0] || e.label > range[1];
  };
  if (const StoreEntry* entry = first_where(source, outside)) {
    const auto [least, most] = span_of(source);
    reject(source, *entry,
           fmt::format("is outside label_range [{}, {}]; the labels go from {} to {}, so correct "
                       "them or set label_range to their scale",
                       range[0], range[1], least, most));
  }
  return {.low = range[0], .width = range[1] - range[0]};
}

void check_class_numbers(const Source& source, std::int64_t classes) {
  const auto no_index = [](const StoreEntry& e) {
    return !is_numeric(e) || e.label < 0 || e.label != std::floor(e.label);
  };
  if (const StoreEntry* entry = first_where(source, no_index)) {
    reject(source, *entry,
           fmt::format("is not a class number from 0 to {}; for scores, set num_labels: 1 and "
                       "label_range",
                       classes - 1));
  }
  const auto beyond = [&](const StoreEntry& e) { return e.label >= static_cast<double>(classes); };
  if (const StoreEntry* entry = first_where(source, beyond)) {
    reject(source, *entry,
           fmt::format("is too high for {} classes, which count from 0; correct it or set "
                       "num_labels: {}",
                       classes, span_of(source).second + 1));
  }
}

}  // namespace

Names choose_class_names(std::span<const Source> sources, const CorpusOptions& options) {
  for (const Source& source : sources) refuse_mixed_labels(source);
  if (options.num_labels == 1 || sources.empty() || names_in(sources[0]).empty()) return {};

  const Source& first = sources[0];
  const bool training = first.recipe.key == "train_file";
  const Indices known = index_names(options.label_names);
  if (std::ssize(known) == options.num_labels && (!training || covers(known, first))) {
    return options.label_names;
  }
  if (!training) {
    reject(first, first.store->entries().front(),
           "is a name, but the model has no names for its classes; give the classes as numbers");
  }
  Names names = names_in(first);
  std::ranges::sort(names);
  if (std::ssize(names) != options.num_labels) {
    throw InputError("train_file has {} class(es) ({}), but num_labels is {}; {}", names.size(),
                     excerpts(names), options.num_labels,
                     names.size() == 1 ? "training needs examples of every class"
                                       : fmt::format("set num_labels: {}", names.size()));
  }
  return names;
}

LabelMap map_labels(const Source& source, const Names& class_names, const Job& job,
                    const CorpusOptions& options) {
  if (options.num_labels == 1) return map_scores(source, job.pairs.label_range);
  if (class_names.empty() || names_in(source).empty()) {
    check_class_numbers(source, options.num_labels);
    return {};
  }
  const Indices indices = index_names(class_names);
  if (!covers(indices, source)) {
    const auto unknown = [&](const StoreEntry& e) {
      return !indices.contains(fold(names_in(source)[e.label_name]));
    };
    reject(source, *first_where(source, unknown),
           fmt::format("is not one of the classes {}", excerpts(class_names)));
  }
  return map_names(source, indices);
}

}  // namespace lockstep::data
