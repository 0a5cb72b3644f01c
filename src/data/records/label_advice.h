#pragma once

#include <array>
#include <string_view>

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
/// And in ranking data, as `first_called` takes it.
inline constexpr std::array kRankingLabelNames = {
    "label",      "labels",           "score",  "scores", "relevance", "relevant", "is_selected",
    "relevances", "relevance_scores", "grades", "ratings"};

}  // namespace lockstep::data
