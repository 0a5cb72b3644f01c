#include "lockstep/hub/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <set>

#include "cursor.h"
#include "lockstep/base/files.h"
#include "lockstep/hub/detail/weight_files.h"
#include "stored_tensor.h"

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

/// Looking a value up is faster than working it out, and needs no particular instruction set.
auto half_converter() {
  static const std::vector<float> table = [] {
    std::vector<float> values(1U << 16U);
    for (std::size_t bits = 0; bits < values.size(); ++bits) values[bits] = from_half(bits);
    return values;
  }();
  return [values = table.data()](std::uint16_t bits) { return values[bits]; };
}

constexpr auto kFromBfloat = [](std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16U);
};

constexpr auto kFromDouble = [](double value) { return static_cast<float>(value); };

void convert_all(const auto* in, std::span<float> out, auto convert) {
  // At -O2, GCC vectorizes only loops of a known length.
  constexpr std::size_t kBlock = 32;
  std::size_t i = 0;
  for (; i + kBlock <= out.size(); i += kBlock) {
    for (std::size_t j = 0; j < kBlock; ++j) out[i + j] = convert(in[i + j]);
  }
  for (; i < out.size(); ++i) out[i] = convert(in[i]);
}

template <class Stored>
void read_converted(const Weights& weights, const std::string& name, std::int64_t first,
                    std::span<float> out, auto convert) {
  constexpr std::size_t kChunk = 1U << 17U;
  const auto buffer = std::make_unique_for_overwrite<Stored[]>(std::min(kChunk, out.size()));
  for (std::size_t done = 0; done < out.size(); done += kChunk) {
    const std::span part(buffer.get(), std::min(kChunk, out.size() - done));
    weights.read_bytes(name, static_cast<std::int64_t>((first + done) * sizeof(Stored)),
                       std::as_writable_bytes(part));
    convert_all(part.data(), out.subspan(done, part.size()), convert);
  }
}

/// Fills `out` with pieces of kSize bytes that lie `step` bytes apart.
template <std::size_t kSize>
void copy_spaced(const std::byte* in, std::size_t step, std::span<std::byte> out) {
  for (std::size_t i = 0; i < out.size() / kSize; ++i) {
    std::memcpy(&out[i * kSize], in + (i * step), kSize);
  }
}

/// Collects a transposed or sliced tensor row by row. A read per element would be too slow, so the
/// file is mapped for the time of the call.
void gather(const fs::path& path, const StoredTensor& tensor, std::uint64_t offset,
            std::span<std::byte> out) {
  // By the logarithm of the size.
  constexpr std::array kCopies = {copy_spaced<1>, copy_spaced<2>, copy_spaced<4>, copy_spaced<8>};
  const MappedFile file(path);
  const std::size_t size = dtype_size(tensor.info.dtype);
  const std::uint64_t width = tensor.info.shape.back();
  const std::size_t step = tensor.strides.back() * size;
  while (!out.empty()) {
    std::uint64_t source = tensor.offset + (offset % size);
    std::uint64_t index = offset / size;
    // A read may start or end inside an element, whose bytes then go one by one.
    const bool whole = offset % size == 0 && out.size() >= size;
    const std::size_t piece = whole ? size : 1;
    const std::size_t count = whole ? std::min(out.size() / size, width - (index % width)) : 1;
    for (std::size_t axis = tensor.strides.size(); axis-- > 0;) {
      source += index % tensor.info.shape[axis] * tensor.strides[axis] * size;
      index /= tensor.info.shape[axis];
    }
    if (source + ((count - 1) * step) + piece > file.bytes().size()) {
      throw InputError("{} was truncated while it was being read", path.string());
    }
    kCopies.at(std::countr_zero(piece))(&file.bytes()[source], step, out.first(count * piece));
    out = out.subspan(count * piece);
    offset += count * piece;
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

Weights Weights::open_torch_file(const fs::path& file) {
  auto index = std::make_unique<Index>(Index{.source = file});
  index->add_file(file, /*safetensors=*/false);
  return Weights(std::move(index));
}

const fs::path& Weights::source() const { return index_->source; }

const std::map<std::string, TensorInfo>& Weights::tensors() const { return index_->tensors; }

void Weights::read_floats(const std::string& name, std::int64_t first, std::span<float> out) const {
  switch (const Dtype dtype = index_->place_of(name).tensor.info.dtype) {
    case Dtype::kF32:
      return read_bytes(name, first * std::int64_t{sizeof(float)}, std::as_writable_bytes(out));
    case Dtype::kF16:
      return read_converted<std::uint16_t>(*this, name, first, out, half_converter());
    case Dtype::kBF16:
      return read_converted<std::uint16_t>(*this, name, first, out, kFromBfloat);
    case Dtype::kF64:
      return read_converted<double>(*this, name, first, out, kFromDouble);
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
