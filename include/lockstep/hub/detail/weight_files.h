#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace lockstep {

/// The names under which a model folder has its weights, the preferred one first.
inline constexpr std::array<std::string_view, 4> kWeightFiles = {
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json"};

inline bool is_shard_index(std::string_view name) { return name.ends_with(".index.json"); }

/// The shard of each tensor. Every shard must be a file name in the index's folder. Throws
/// InputError.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index);

}  // namespace lockstep
