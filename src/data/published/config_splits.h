#pragma once

#include "dataset_card.h"

namespace lockstep::data {

/// The data files of each of a config's splits, among all the sorted `paths` of its data set.
Splits splits_of_config(const DatasetConfig& config, std::span<const std::string> paths);

/// Throws InputError if names such as `train-00001-of-00004.parquet` show that a shard is missing.
void require_all_shards(std::span<const std::string> paths);

}  // namespace lockstep::data
