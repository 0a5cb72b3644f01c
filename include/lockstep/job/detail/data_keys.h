#pragma once

#include <array>
#include <string_view>

#include "lockstep/job/job.h"

namespace lockstep {

inline constexpr std::array kDataFileKeys = {"train_file", "validation_file", "test_file"};

/// `Settings` is DataSettings, const or not.
template <class Settings>
auto& files_of_key(Settings& data, std::string_view key) {
  if (key == "train_file") return data.train_file;
  return key == "test_file" ? data.test_file : data.validation_file;
}

inline bool has_training_data(const DataSettings& data) {
  return !data.train_file.empty() || !data.dataset.dataset_name.empty();
}

/// Whether a data set has such a split is not known until it is fetched.
inline bool may_have_validation_data(const DataSettings& data) {
  return !data.validation_file.empty() || !data.dataset.dataset_name.empty();
}

}  // namespace lockstep
