#pragma once

#include <array>
#include <string>
#include <string_view>

#include "../strings/unicode.h"

// What the readers and the label checks both say about files that have no labels.

namespace lockstep::data {

inline constexpr std::string_view kAdviceOnTriplets =
    "these rows are triplets, which need a ranking loss such as multiple_negatives, in the job's "
    "first file too";

inline constexpr std::string_view kAdviceOnTextsAsLabels =
    "set label_column if another column has the labels; if the rows are triplets, set `loss: "
    "multiple_negatives`";

/// What a column of labels is called, as `columns_among` takes it.
inline constexpr std::array kUsualLabels = {"label", "labels", "score"};

/// Whether a column of this name holds the third text of a triplet.
inline bool names_negatives(std::string_view name) {
  const std::string folded = fold(name);
  return folded == "neg" || folded.starts_with("neg_") ||
         folded.find("negative") != std::string::npos;
}

}  // namespace lockstep::data
