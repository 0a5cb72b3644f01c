#include <fmt/ranges.h>
#include <fstream>

#include <algorithm>

#include "cursor.h"
#include "json_header.h"
#include "stored_tensor.h"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr const char* kMetadata = "__metadata__";

std::vector<std::int64_t> sizes_at(const json& entry, const char* key, const std::string& name) {
  const auto is_size = [](const json& item) {
    return item.is_number_unsigned() && item.get<std::int64_t>() >= 0;
  };
  const auto found = entry.find(key);
  if (found == entry.end() || !found->is_array() ||
      !std::all_of(found->begin(), found->end(), is_size)) {
    throw FormatError("tensor {} has no valid {}", name, key);
  }
  return found->get<std::vector<std::int64_t>>();
}

Dtype dtype_at(const json& entry, const std::string& name) {
  const auto found = entry.find("dtype");
  if (found == entry.end() || !found->is_string()) {
    throw FormatError("tensor {} has no valid dtype", name);
  }
  const std::string spelling = found->get<std::string>();
  const auto facts = std::ranges::find(all_dtypes(), spelling, &DtypeFacts::safetensors_name);
  if (facts == all_dtypes().end()) {
    throw FormatError(
        "tensor {} has the unsupported type {:.40}; save the model in fp32, fp16 or bf16", name,
        spelling);
  }
  return facts->dtype;
}

std::uint64_t bytes_of(const TensorInfo& tensor) {
  return tensor.elements() * dtype_size(tensor.dtype);
}

StoredTensor tensor_of(const std::string& name, const json& entry, std::uint64_t data_start) {
  TensorInfo info{name, dtype_at(entry, name), sizes_at(entry, "shape", name)};
  check_shape(info);
  const auto range = sizes_at(entry, "data_offsets", name);
  if (range.size() > 2) throw FormatError("tensor {} has no valid data_offsets", name);
  if (range.size() != 2 || std::cmp_not_equal(range[1] - range[0], bytes_of(info))) {
    throw FormatError("tensor {} needs {} bytes for its shape {}, but its data_offsets are {}",
                      name, bytes_of(info), info.shape, range);
  }
  return {std::move(info), data_start + range[0]};
}

/// The tensors must cover the file from offset `end` onwards, with no gaps or overlaps.
void check_layout(std::vector<StoredTensor>& tensors, std::uint64_t end, std::uint64_t file_size) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) {
    return std::pair(tensor.offset, tensor.info.elements());
  });
  for (const StoredTensor& tensor : tensors) {
    if (tensor.offset != end) {
      throw FormatError("tensor {} {}", tensor.info.name,
                        tensor.offset < end ? "overlaps another" : "follows a gap in the data");
    }
    end += bytes_of(tensor.info);
  }
  if (end > file_size) {
    throw FormatError("it is truncated at {} of {} bytes; download or copy it again", file_size,
                      end);
  }
  if (end < file_size) throw FormatError("{} stray bytes follow the last tensor", file_size - end);
}

}  // namespace

std::vector<StoredTensor> list_safetensors(std::string_view file) {
  Cursor cursor(file);
  const auto header_bytes = cursor.read<std::uint64_t>();
  if (header_bytes > kMaxHeaderBytes) {
    throw FormatError(
        "it is not a safetensors file: its header would take {} bytes, and the limit is {}",
        header_bytes, kMaxHeaderBytes);
  }
  const json header = parse_json_header(cursor.take(header_bytes));
  if (!header.is_object()) throw FormatError("its header is not a JSON object");
  check_tensor_count(header.size() - header.count(kMetadata));
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != kMetadata) tensors.push_back(tensor_of(name, entry, cursor.position()));
  }
  check_layout(tensors, cursor.position(), file.size());
  return tensors;
}

std::optional<std::string> safetensors_metadata(const std::filesystem::path& file,
                                                const std::string& key) {
  std::ifstream stream(file, std::ios::binary);
  stream.ignore(sizeof(std::uint64_t));
  try {
    json header;
    stream >> header;
    return header.at(kMetadata).at(key).get<std::string>();
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

std::string safetensors_header(std::span<const TensorInfo> tensors) {
  return safetensors_header_with(tensors, {});
}

std::string safetensors_header_with(std::span<const TensorInfo> tensors,
                                    const std::map<std::string, std::string>& metadata) {
  json header = {{kMetadata, metadata}};
  header[kMetadata]["format"] = "pt";
  std::uint64_t end = 0;
  for (const TensorInfo& tensor : tensors) {
    if (header.contains(tensor.name)) throw Error("cannot save tensor {} twice", tensor.name);
    header[tensor.name] = {{"dtype", facts_of(tensor.dtype).safetensors_name},
                           {"shape", tensor.shape},
                           {"data_offsets", {end, end + bytes_of(tensor)}}};
    end += bytes_of(tensor);
  }
  std::string text = header.dump();
  // Readers that map the file need the data aligned.
  const std::uint64_t size = (text.size() + 7) / 8 * 8;
  text.resize(size, ' ');
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + text;
}

}  // namespace lockstep
