#pragma once

#include <string_view>

// What the readers and the label checks both say about files that have no labels.

namespace lockstep::data {

inline constexpr std::string_view kAdviceOnTriplets =
    "these rows are triplets, which need a ranking loss such as multiple_negatives, in the job's "
    "first file too";

inline constexpr std::string_view kAdviceOnTextsAsLabels =
    "set label_column if another column has the labels; if the rows are triplets, set `loss: "
    "multiple_negatives`";

}  // namespace lockstep::data
