#pragma once

#include <string>
#include <vector>

#include "lockstep/comm/device_choice.h"

namespace lockstep {

/// For each rank, the GPUs that it may take, in order of preference.
using Candidates = std::vector<std::vector<Gpu>>;

/// Looks up the indices and UUIDs of `devices` for each rank. An index has to exist on every rank,
/// a UUID on some rank. Throws InputError.
Candidates find_named_gpus(const std::vector<std::string>& devices,
                           const std::vector<RankSite>& ranks);

/// As in "GPU 1 (NVIDIA A100, GPU-5e1f...)".
std::string describe(const Gpu& gpu);

bool contains_gpu(const std::vector<Gpu>& gpus, const Gpu& gpu);

}  // namespace lockstep
