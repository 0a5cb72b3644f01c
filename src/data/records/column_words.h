#pragma once

#include <string_view>

// What a column's name says about its content. `negativeId`, `neg_idx` and `Negative ID` are alike.

namespace lockstep::data {

bool names_ids(std::string_view name);
/// Scores, ranks, counts, flags and the like, which describe another column's texts.
bool names_metadata(std::string_view name);
bool names_negatives(std::string_view name);
bool names_positives(std::string_view name);

}  // namespace lockstep::data
