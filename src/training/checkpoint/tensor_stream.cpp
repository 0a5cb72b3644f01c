#include "lockstep/training/tensor_stream.h"

#include <ATen/ops/empty.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/hash.h"
#include "lockstep/ops/transfer.h"

namespace lockstep {
namespace {

constexpr std::int64_t kBufferBytes = 4 << 20;

std::string header_of(std::span<const StateTensor> tensors) {
  std::vector<TensorInfo> infos;
  for (const StateTensor& tensor : tensors) infos.push_back(tensor.info);
  return safetensors_header(infos);
}

struct Chunk {
  int owner;
  /// In bytes, from the tensor's start.
  std::int64_t offset;
  /// Bytes on the device, undefined where this rank does not hold them, and room for them on the
  /// host.
  at::Tensor held, host;
};

void for_each_chunk(const StateTensor& tensor, const at::Tensor& buffer,
                    const std::function<void(const Chunk&)>& visit) {
  std::int64_t offset = 0;
  for (const StateTensor::Part& part : tensor.parts) {
    const auto size = part.elements * static_cast<std::int64_t>(dtype_size(tensor.info.dtype));
    const at::Tensor data = part.compute ? part.compute() : part.data;
    for (std::int64_t done = 0; done < size; done += kBufferBytes) {
      const std::int64_t count = std::min(kBufferBytes, size - done);
      const at::Tensor held =
          data.defined() ? data.view(at::kByte).narrow(0, done, count) : at::Tensor();
      visit({part.rank, offset + done, held, buffer.narrow(0, 0, count)});
    }
    offset += size;
  }
}

void check_layout(const Weights& file, const TensorInfo& wanted) {
  const auto found = file.tensors().find(wanted.name);
  if (found == file.tensors().end() || found->second.shape != wanted.shape ||
      (found->second.dtype == Dtype::kU8) != (wanted.dtype == Dtype::kU8)) {
    throw InputError("{} has no tensor {} of shape {}: it belongs to another model",
                     file.source().string(), wanted.name, wanted.shape);
  }
}

/// A model that was saved in half precision is read as fp32.
void read_chunk(const Weights& file, const TensorInfo& wanted, const Chunk& chunk) {
  if (wanted.dtype != Dtype::kF32) {
    file.read_bytes(wanted.name, chunk.offset, bytes_of(chunk.host));
    return;
  }
  const at::Tensor floats = chunk.host.view(at::kFloat);
  file.read_floats(wanted.name, chunk.offset / floats.element_size(),
                   std::span(floats.data_ptr<float>(), floats.numel()));
}

}  // namespace

std::int64_t stored_bytes(std::span<const StateTensor> tensors) {
  std::size_t bytes = header_of(tensors).size();
  for (const StateTensor& tensor : tensors)
    bytes += tensor.info.elements() * dtype_size(tensor.info.dtype);
  return static_cast<std::int64_t>(bytes);
}

void stream_tensors(World& world, std::span<const StateTensor> tensors, const ByteSink& sink) {
  const std::string header = header_of(tensors);
  sink(std::as_bytes(std::span(header)));
  const at::Tensor buffer = at::empty({kBufferBytes}, at::kByte);
  for (const StateTensor& tensor : tensors) {
    for_each_chunk(tensor, buffer, [&](const Chunk& chunk) {
      if (!chunk.held.defined()) {
        if (!world.is_root()) return;
        world.receive(chunk.owner, bytes_of(chunk.host));
        sink(bytes_of(chunk.host));
        return;
      }
      const auto bytes = bytes_of(chunk.held.is_cpu() ? chunk.held : chunk.host.copy_(chunk.held));
      if (chunk.owner > 0) {
        world.send(0, bytes);
      } else {
        sink(bytes);
      }
    });
    world.beat();
  }
}

void send_own_shards(World& world, std::span<const StateTensor> tensors) {
  std::vector<StateTensor> own(tensors.begin(), tensors.end());
  for (StateTensor& tensor : own)
    std::erase_if(tensor.parts,
                  [&](const StateTensor::Part& part) { return part.rank != world.rank(); });
  stream_tensors(world, own, [](std::span<const std::byte>) {});
}

std::string checksum_of(World& world, std::span<const StateTensor> tensors) {
  Hasher hasher;
  stream_tensors(world, tensors, [&](std::span<const std::byte> bytes) { hasher.add(bytes); });
  return hasher.hex();
}

void restore_tensors(World& world, std::span<const StateTensor> tensors,
                     const std::filesystem::path& file) {
  std::optional<Weights> stored;
  if (world.is_root())
    stored = fs::is_directory(file) ? Weights::open_folder(file) : Weights::open_safetensors(file);
  const at::Tensor buffer = at::empty({kBufferBytes}, at::kByte);
  for (const StateTensor& tensor : tensors) {
    if (stored) check_layout(*stored, tensor.info);
    for_each_chunk(tensor, buffer, [&](const Chunk& chunk) {
      const std::span<std::byte> bytes = bytes_of(chunk.host);
      if (stored) read_chunk(*stored, tensor.info, chunk);
      if (chunk.owner == kEveryRank) {
        world.broadcast(bytes);
      } else if (chunk.owner > 0 && world.is_root()) {
        world.send(chunk.owner, bytes);
      } else if (chunk.owner > 0 && chunk.held.defined()) {
        world.receive(0, bytes);
      }
      if (chunk.held.defined()) chunk.held.copy_(chunk.host);
    });
    world.beat();
  }
}

}  // namespace lockstep
