#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "../store/source.h"

namespace lockstep::data {

inline bool is_numeric(const StoreEntry& entry) {
  return entry.label_name == StoreEntry::kNumericLabel;
}

template <class Predicate>
const StoreEntry* first_where(const Source& source, Predicate predicate) {
  const auto entries = source.store->entries();
  const auto found = std::ranges::find_if(entries, predicate);
  return found == entries.end() ? nullptr : &*found;
}

/// Turns the labels of one store into what the model learns.
struct LabelMap {
  /// A number x becomes (x - low) / width.
  double low = 0;
  double width = 1;
  /// The number that each of the store's label names stands for.
  std::vector<double> named;
  /// If there are any: the class that each number stands for.
  std::map<double, double> numbered;

  float operator()(const StoreEntry& entry) const {
    const bool numeric = is_numeric(entry);
    if (numeric && !numbered.empty()) return static_cast<float>(numbered.at(entry.label));
    return static_cast<float>(((numeric ? entry.label : named[entry.label_name]) - low) / width);
  }
};

/// Names the entry's file, line and label. `why` completes "the label X".
[[noreturn]] void reject_label(const Source& source, const StoreEntry& entry, std::string_view why);

/// Refuses labels that are both numbers and names, that are texts, or that stand for no label.
void refuse_what_is_no_class(const Source& source);

/// The sources' label names, sorted. Refuses sources of which some have names and others numbers.
std::vector<std::string> sorted_label_names(std::span<const Source> sources);

/// Class names by index: the model's if they include all names in the training files, else the
/// files' names, sorted. Empty for one label, or for classes given as numbers.
std::vector<std::string> choose_class_names(std::span<const Source> sources,
                                            const CorpusOptions& options);

/// Checks every label, and names the line of the first that is wrong.
LabelMap map_labels(const Source& source, const std::vector<std::string>& class_names,
                    LabelRange range, std::int64_t num_labels);

}  // namespace lockstep::data
