#include "classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "../strings/excerpt.h"
#include "../strings/number.h"
#include "../strings/unicode.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::size_t kMostClassNumbers = 10'000;

std::set<double> class_numbers(const Source& source) {
  std::set<double> numbers;
  for (const StoreEntry& entry : source.store->entries()) {
    if (!is_numeric(entry)) continue;
    if (entry.label != std::floor(entry.label))
      reject_label(source, entry, "is not a class; a class is a name or a whole number");
    numbers.insert(entry.label);
    if (numbers.size() > kMostClassNumbers) {
      reject_label(source, entry,
                   fmt::format("is one of over {} different ones; set label_column to the column "
                               "with the classes",
                               kMostClassNumbers));
    }
  }
  return numbers;
}

Names digits_of(const std::set<double>& numbers) {
  Names names(numbers.size());
  std::ranges::transform(numbers, names.begin(), [](double x) { return fmt::format("{:.0f}", x); });
  return names;
}

/// Finds a class by its name. A number is also an index, unless the classes are named by numbers.
class ClassIndex {
 public:
  explicit ClassIndex(const Names& classes) {
    for (std::size_t i = 0; i < classes.size(); ++i) {
      by_name_.emplace(fold(classes[i]), i);
      if (const auto number = parse_number(classes[i], false)) by_number_.emplace(*number, i);
    }
    if (!by_number_.empty()) return;
    for (std::size_t i = 0; i < classes.size(); ++i) by_number_.emplace(i, i);
  }

  /// A class that is not there is NaN.
  [[nodiscard]] LabelMap map(const Source& source) const {
    LabelMap map;
    for (const std::string& name : source.store->summary().label_names)
      map.named.push_back(find(by_name_, fold(name)));
    const Names& given = source.store->summary().class_names;
    const bool by_given_name =
        !given.empty() && std::ranges::all_of(given, [&](const std::string& name) {
          return by_name_.contains(fold(name));
        });
    for (const double number : class_numbers(source)) {
      const bool is_named =
          by_given_name && number >= 0 && number < static_cast<double>(given.size());
      map.numbered[number] = is_named
                                 ? find(by_name_, fold(given[static_cast<std::size_t>(number)]))
                                 : find(by_number_, number);
    }
    return map;
  }

 private:
  template <class Key>
  static double find(const std::map<Key, double>& indices, const Key& key) {
    const auto found = indices.find(key);
    return found != indices.end() ? found->second : NAN;
  }

  std::map<std::string, double> by_name_;
  std::map<double, double> by_number_;
};

const StoreEntry* first_unknown(const Source& source, const LabelMap& map) {
  return first_where(source, [&](const StoreEntry& e) { return std::isnan(map(e)); });
}

/// `wanted` is the job's num_labels, or 0. It may add classes that the numbers from 0 skip.
Names classes_in(std::span<const Source> sources, std::int64_t wanted) {
  Names names = sorted_label_names(sources);
  std::set<double> numbers;
  for (const Source& source : sources) numbers.merge(class_numbers(source));
  if (numbers.empty()) return names;
  if (const Names& given = sources[0].store->summary().class_names;
      *numbers.begin() >= 0 && *numbers.rbegin() < static_cast<double>(given.size()) &&
      (wanted == 0 || wanted == std::ssize(given)))
    return given;
  if (*numbers.begin() >= 0 && *numbers.rbegin() < static_cast<double>(wanted)) {
    for (std::int64_t i = 0; i < wanted; ++i) numbers.insert(static_cast<double>(i));
  }
  return digits_of(numbers);
}

}  // namespace

void require_same_class_numbering(std::span<const Source> sources) {
  const Source* first = nullptr;
  for (const Source& source : sources) {
    const Names& own = source.store->summary().class_names;
    if (own.empty()) continue;
    if (first == nullptr) first = &source;
    if (const Names& theirs = first->store->summary().class_names; own != theirs) {
      throw InputError("{} numbers the classes {}, but {} {}; use one order in all",
                       source.spec.name, excerpts(own), first->spec.name, excerpts(theirs));
    }
  }
}

Names find_classes(std::span<const Source> sources, const CorpusOptions& options) {
  const Names& known = options.label_names;
  sources = training_sources(sources);
  if (sources.empty()) return known;
  Names found = classes_in(sources, options.num_labels);
  // Numbers are the indices of a model's names only if there are as many.
  const bool by_index = sources[0].store->summary().label_names.empty() && !known.empty() &&
                        !parse_number(known[0], false);
  const bool as_many = by_index
                           ? found.size() == known.size()
                           : options.num_labels == 0 || options.num_labels == std::ssize(known);
  const auto has_known_classes = [&](const Source& source) {
    return first_unknown(source, ClassIndex(known).map(source)) == nullptr;
  };
  if (as_many && std::ranges::all_of(sources, has_known_classes)) return known;

  for (const std::string& name : found) {
    if (name.starts_with('[') && name.ends_with(']') && name.find(',') != std::string::npos)
      throw InputError("train_file has the label {}, but a text can have only one class",
                       excerpt(name));
  }
  std::ranges::for_each(sources, refuse_what_is_no_class);
  if (found.size() < 2)
    throw InputError("train_file has only the class {}; training needs two or more",
                     excerpts(found));
  if (options.num_labels > 0 && std::ssize(found) != options.num_labels) {
    throw InputError("train_file has {} classes ({}), but num_labels is {}; remove that key",
                     found.size(), excerpts(found), options.num_labels);
  }
  return found;
}

LabelMap map_classes(const Source& source, const Names& classes) {
  LabelMap map = ClassIndex(classes).map(source);
  if (const StoreEntry* unknown = first_unknown(source, map)) {
    refuse_what_is_no_class(source);
    reject_label(source, *unknown, fmt::format("is not one of the classes {}", excerpts(classes)));
  }
  return map;
}

}  // namespace lockstep::data
