#pragma once

#include <array>
#include <string_view>

// What a column's name says about its content. `negativeId`, `neg_idx` and `Negative ID` are alike.

namespace lockstep::data {

/// What a column of labels is called, as `columns_among` takes it.
inline constexpr std::array kUsualLabels = {"label", "labels", "score"};
/// And in ranking data, as `first_called` takes it.
inline constexpr std::array kRankingLabelNames = {
    "label",      "labels",           "score",  "scores", "relevance", "relevant", "is_selected",
    "relevances", "relevance_scores", "grades", "ratings"};

bool names_ids(std::string_view name);
/// Scores, ranks, counts, flags and the like, which describe another column's texts.
bool names_metadata(std::string_view name);
bool names_negatives(std::string_view name);
bool names_positives(std::string_view name);

}  // namespace lockstep::data
