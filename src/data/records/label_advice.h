#pragma once

#include <string>
#include <string_view>

#include "../strings/unicode.h"

// What the readers and the label checks both say about files that have no labels.

namespace lockstep::data {

inline constexpr std::string_view kAdviceOnTriplets =
    "a cross-encoder trains on labelled pairs, so write each triplet as two rows: the query and "
    "the positive with the label 1, and the query and the negative with the label 0";

inline constexpr std::string_view kAdviceOnTextsAsLabels =
    "set label_column if another column has the labels; if the rows are triplets, write each as "
    "two pairs, with the labels 1 and 0";

/// Whether a column of this name holds the third text of a triplet.
inline bool names_negatives(std::string_view name) {
  const std::string folded = fold(name);
  return folded == "neg" || folded.starts_with("neg_") ||
         folded.find("negative") != std::string::npos;
}

}  // namespace lockstep::data
