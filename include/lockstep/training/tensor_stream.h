#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/comm/world.h"
#include "lockstep/optim/state_tensor.h"

// Moves tensors between the ranks' devices and rank 0's files through one small buffer, so that
// saving and resuming need no memory of the model's size, and the nodes need no shared disk.

namespace lockstep {

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// The size of the safetensors file that holds them.
std::int64_t stored_bytes(std::span<const StateTensor> tensors);

/// Gives `sink` the bytes of a safetensors file. Where some tensors are sharded, all ranks call it
/// together and only rank 0's sink gets the whole file.
void stream_tensors(World& world, std::span<const StateTensor> tensors, const ByteSink& sink);

/// What `stream_tensors` does on a rank other than 0, without the work for a sink.
void send_own_shards(World& world, std::span<const StateTensor> tensors);

/// The checksum that a file of these tensors would have. If they are sharded, only rank 0 gets it.
std::string checksum_of(World& world, std::span<const StateTensor> tensors);

/// Fills the tensors on all ranks from a file, or a model folder, that rank 0 reads.
void restore_tensors(World& world, std::span<const StateTensor> tensors,
                     const std::filesystem::path& file);

}  // namespace lockstep
