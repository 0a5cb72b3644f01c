#pragma once

#include <string_view>
#include <vector>

#include "encoding.h"
#include "split_names.h"

namespace lockstep::data {

/// The visible files at any depth, relative to the folder and sorted.
std::vector<std::string> list_folder(const fs::path& folder);

/// The files of each split, if `datasets` wrote the folder with `save_to_disk`; otherwise empty. A
/// lone `Dataset` is the split `train`.
Splits find_saved_splits(const fs::path& folder);

/// The data files of a folder, or those of `split` if it holds several. `warnings` receives what is
/// left out. Throws InputError.
std::vector<fs::path> files_in_folder(const fs::path& folder, std::string_view split,
                                      Notes& warnings);

}  // namespace lockstep::data
