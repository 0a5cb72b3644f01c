#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Which of a data set's files are which split, by the rules of Hugging Face's `datasets`. Paths are
// relative to the data set's folder.

namespace lockstep::data {

using Splits = std::map<std::string, std::vector<std::string>, std::less<>>;

/// True for hidden files, the card, and the other files that describe a data set.
bool is_about_the_data(std::string_view path);

/// By the names of shards in `data/`, else of folders, else of files. Empty if none names a split.
Splits find_named_splits(std::span<const std::string> paths);

}  // namespace lockstep::data
