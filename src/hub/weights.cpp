#include "lockstep/hub/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>

#include "cursor.h"
#include "lockstep/base/files.h"
#include "stored_tensor.h"
#include "weight_files.h"

namespace lockstep {
namespace {

/// What a failed clone or download leaves in a weight file's place.
void refuse_placeholder(std::string_view content) {
  if (content.empty()) throw FormatError("it is empty; download or copy it again");
  if (content.starts_with("version https://git-lfs")) {
    throw FormatError("it is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
  }
  if (content.starts_with("<!DOCTYPE") || content.starts_with("<!doctype") ||
      content.starts_with("<html")) {
    throw FormatError("it is a web page, not the weights; download the file itself");
  }
}

std::vector<StoredTensor> list_tensors(const fs::path& path, bool safetensors) {
  const MappedFile file(path);
  try {
    refuse_placeholder(file.text());
    return safetensors ? list_safetensors(file.text()) : list_torch_file(file.text());
  } catch (const FormatError& error) {
    throw InputError("cannot load {}: {}", path.string(), error.what());
  }
}

float from_half(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16U;
  const std::uint32_t exponent = (bits & 0x7c00U) >> 10U;
  const std::uint32_t fraction = bits & 0x3ffU;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const std::uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + (127 - 15);
  return std::bit_cast<float>(sign | (wide_exponent << 23U) | (fraction << 13U));
}

float from_bfloat(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

float from_double(double value) { return static_cast<float>(value); }

template <class Stored, float (*convert)(Stored)>
void read_converted(const Weights& weights, const std::string& name, std::int64_t first,
                    std::span<float> out) {
  constexpr std::size_t kChunk = 1U << 17U;
  std::vector<Stored> buffer(std::min(kChunk, out.size()));
  for (std::size_t done = 0; done < out.size(); done += kChunk) {
    const auto part = std::span(buffer).first(std::min(kChunk, out.size() - done));
    weights.read_bytes(name, static_cast<std::int64_t>((first + done) * sizeof(Stored)),
                       std::as_writable_bytes(part));
    std::ranges::transform(part, out.subspan(done).begin(), convert);
  }
}

/// Collects a transposed or sliced tensor. A read per element would be too slow, so the file is
/// mapped for the time of the call.
void gather(const fs::path& path, const StoredTensor& tensor, std::uint64_t offset,
            std::span<std::byte> out) {
  const MappedFile file(path);
  const std::size_t size = dtype_size(tensor.info.dtype);
  while (!out.empty()) {
    std::uint64_t source = tensor.offset + (offset % size);
    std::uint64_t index = offset / size;
    for (std::size_t axis = tensor.strides.size(); axis-- > 0;) {
      source += index % tensor.info.shape[axis] * tensor.strides[axis] * size;
      index /= tensor.info.shape[axis];
    }
    const std::size_t count = std::min(out.size(), size - (offset % size));
    if (source + count > file.bytes().size()) {
      throw InputError("{} was cut off while it was being read", path.string());
    }
    std::ranges::copy(file.bytes().subspan(source, count), out.begin());
    out = out.subspan(count);
    offset += count;
  }
}

}  // namespace

struct Weights::Index {
  struct Place {
    const File* file;
    StoredTensor tensor;
  };

  fs::path source;
  std::deque<File> files;
  std::map<std::string, TensorInfo> tensors;
  std::map<std::string, Place> places;

  void add_file(const fs::path& path, bool safetensors) {
    const File& file = files.emplace_back(File::open(path));
    for (StoredTensor& tensor : list_tensors(path, safetensors)) {
      const std::string name = tensor.info.name;
      if (!tensors.emplace(name, tensor.info).second) {
        throw InputError("cannot load {}: {} has tensor {} too", path.string(),
                         places.at(name).file->path().string(), name);
      }
      places.emplace(name, Place{&file, std::move(tensor)});
    }
  }

  void add_shards() {
    const auto shards = read_shard_index(source);
    std::set<std::string> added;
    for (const auto& [name, shard] : shards) {
      if (added.insert(shard).second) {
        add_file(source.parent_path() / shard, shard.ends_with(".safetensors"));
      }
      if (!tensors.contains(name)) {
        throw InputError("{} puts tensor {} in {}, which lacks it", source.string(), name, shard);
      }
    }
  }

  [[nodiscard]] const Place& place_of(const std::string& name) const {
    const auto found = places.find(name);
    if (found == places.end()) throw InputError("{} has no tensor {}", source.string(), name);
    return found->second;
  }
};

Weights::Weights(std::unique_ptr<Index> index) : index_(std::move(index)) {}
Weights::Weights(Weights&&) noexcept = default;
Weights& Weights::operator=(Weights&&) noexcept = default;
Weights::~Weights() = default;

Weights Weights::open_folder(const fs::path& folder) {
  for (const std::string_view name : kWeightFiles) {
    // A broken link counts, so that the message names it.
    std::error_code ignored;
    if (!fs::exists(fs::symlink_status(folder / name, ignored))) continue;
    auto index = std::make_unique<Index>(Index{.source = folder / name});
    if (is_shard_index(name)) {
      index->add_shards();
    } else {
      index->add_file(index->source, name.ends_with(".safetensors"));
    }
    return Weights(std::move(index));
  }
  throw InputError("{} has no weights: none of {}", folder.string(), fmt::join(kWeightFiles, ", "));
}

Weights Weights::open_safetensors(const fs::path& file) {
  auto index = std::make_unique<Index>(Index{.source = file});
  index->add_file(file, /*safetensors=*/true);
  return Weights(std::move(index));
}

const fs::path& Weights::source() const { return index_->source; }

const std::map<std::string, TensorInfo>& Weights::tensors() const { return index_->tensors; }

void Weights::read_floats(const std::string& name, std::int64_t first, std::span<float> out) const {
  switch (const Dtype dtype = index_->place_of(name).tensor.info.dtype) {
    case Dtype::kF32:
      return read_bytes(name, first * std::int64_t{sizeof(float)}, std::as_writable_bytes(out));
    case Dtype::kF16:
      return read_converted<std::uint16_t, from_half>(*this, name, first, out);
    case Dtype::kBF16:
      return read_converted<std::uint16_t, from_bfloat>(*this, name, first, out);
    case Dtype::kF64:
      return read_converted<double, from_double>(*this, name, first, out);
    default:
      throw InputError(
          "{}: tensor {} is {}, not floating-point; quantized models are not supported",
          source().string(), name, facts_of(dtype).safetensors_name);
  }
}

void Weights::read_bytes(const std::string& name, std::int64_t offset,
                         std::span<std::byte> out) const {
  const auto& [file, tensor] = index_->place_of(name);
  const std::uint64_t size = tensor.info.elements() * dtype_size(tensor.info.dtype);
  if (offset < 0 || offset + out.size() > size) {
    throw InputError("{}: tensor {} of shape {} is smaller than expected", source().string(), name,
                     tensor.info.shape);
  }
  if (tensor.strides.empty()) {
    file->read_at(tensor.offset + offset, out);
  } else {
    gather(file->path(), tensor, offset, out);
  }
}

}  // namespace lockstep
