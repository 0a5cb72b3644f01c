#pragma once

#include "lockstep/data/detail/layout.h"

// Cells that hold one value or a list. The errors name no file or line.

namespace lockstep::data {

/// A list in a JSON record, or its JSON in a table's cell.
bool holds_list(const Record& record, std::size_t cell);

/// A null is an empty text.
Names texts_in(const Record& record, std::size_t cell);

/// True and yes are 1, and false and no are 0.
std::optional<double> parse_relevance(std::string_view text, bool decimal_commas);
std::vector<double> labels_in(const Record& record, std::size_t cell);

/// Whether the file has any of the columns from `first_cell` on.
bool has_negatives(const Record& record, std::size_t first_cell);

}  // namespace lockstep::data
