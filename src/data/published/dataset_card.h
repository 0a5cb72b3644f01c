#pragma once

#include <string>
#include <vector>

#include "../io/split_names.h"

namespace lockstep::data {

inline constexpr const char* kCardFile = "README.md";

/// An entry of `configs` in a data set's card.
struct DatasetConfig {
  /// Where its files are; empty for the top.
  std::string data_dir;
  /// The globs of each split. Empty if the files' names decide.
  Splits data_files;
};

/// The config of that name, or the default one. `card` is the text of README.md, and `yaml` that of
/// `.huggingface.yaml`; either may be empty. Throws InputError.
DatasetConfig choose_config(const std::string& card, const std::string& yaml,
                            const std::string& name);

/// False too for a card that is not valid YAML.
bool has_several_configs(const std::string& card);

}  // namespace lockstep::data
