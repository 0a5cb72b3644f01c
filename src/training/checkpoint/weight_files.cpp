#include "weight_files.h"

#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "lockstep/base/error.h"
#include "lockstep/ops/transfer.h"

namespace lockstep {
namespace {

std::int64_t size_of(Dtype dtype) { return static_cast<std::int64_t>(dtype_size(dtype)); }

at::Tensor rounded(std::span<const std::byte> floats, Dtype dtype) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read.
  at::Tensor values = at::from_blob(const_cast<std::byte*>(floats.data()),
                                    {std::ssize(floats) / size_of(Dtype::kF32)}, at::kFloat);
  if (dtype == Dtype::kF32) return values;
  at::Tensor result = values.to(dtype == Dtype::kBF16 ? at::kBFloat16 : at::kHalf);
  if (dtype == Dtype::kF16 && result.isinf().any().item<bool>())
    throw Error("a weight is too large for `save_dtype: float16`; use bfloat16");
  return result;
}

}  // namespace

WeightFiles::WeightFiles(fs::path folder, const SavedModel& model, const SavedForm& form,
                         const Heartbeat& heartbeat)
    : folder_(std::move(folder)) {
  if (!model.files.weights) return;
  split(model.tensors, form);
  for (const Shard& shard : shards_) temporary_.emplace_back(folder_ / shard.name);
  if (shards_.size() == 1 && form.dtype == Dtype::kF32 && !model.reassembled) {
    write_synced(temporary_[0].path(), model.files.weights, heartbeat);
  } else {
    convert(model, form.dtype, heartbeat);
  }
}

// As in transformers, a tensor is never split, so one that is larger has a shard to itself.
void WeightFiles::split(std::vector<TensorInfo> tensors, const SavedForm& form) {
  shards_ = {{kWeightsFile}};
  for (TensorInfo& tensor : tensors) {
    tensor.dtype = form.dtype;
    const std::int64_t bytes = (shards_.back().elements + tensor.elements()) * size_of(form.dtype);
    if (form.max_shard_size > 0 && bytes > form.max_shard_size && shards_.back().elements > 0)
      shards_.emplace_back();
    shards_.back().elements += tensor.elements();
    shards_.back().tensors.push_back(std::move(tensor));
  }
  for (std::size_t i = 0; shards_.size() > 1 && i < shards_.size(); ++i)
    shards_[i].name = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards_.size());
}

void WeightFiles::convert(const SavedModel& model, Dtype dtype, const Heartbeat& heartbeat) const {
  std::optional<SyncedFile> file;
  std::size_t next_shard = 0;
  // What is left of the source's header, and then of the open shard's part of the source.
  std::size_t left = safetensors_header(model.tensors).size();
  model.files.weights([&](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      if (left == 0) {
        if (file) file->sync();
        const Shard& shard = shards_.at(next_shard);
        const std::string header =
            safetensors_header_with(shard.tensors, {{kWeightsChecksumKey, model.checksum}});
        file.emplace(temporary_[next_shard++].path(), heartbeat)
            .write(std::as_bytes(std::span(header)));
        left = shard.elements * sizeof(float);
      }
      const std::span part = bytes.first(std::min(left, bytes.size()));
      if (file) file->write(bytes_of(rounded(part, dtype)));
      bytes = bytes.subspan(part.size());
      left -= part.size();
    }
  });
  if (file) file->sync();
}

std::string WeightFiles::index() const {
  nlohmann::json files;
  std::int64_t bytes = 0;
  for (const Shard& shard : shards_) {
    for (const TensorInfo& tensor : shard.tensors) files[tensor.name] = shard.name;
    bytes += shard.elements * size_of(shard.tensors[0].dtype);
  }
  return nlohmann::json{{"metadata", {{"total_size", bytes}}}, {"weight_map", files}}.dump(2) +
         "\n";
}

void WeightFiles::publish() const {
  std::set<std::string> stale = own_shard_files(folder_);
  if (shards_.size() != 1) {
    // Shards cannot be replaced at once, and a mix of two models must not be loadable.
    if (stale.erase(kWeightsIndexFile) > 0 || !shards_.empty())
      fs::remove(folder_ / kWeightsIndexFile);
    fs::remove(folder_ / kWeightsFile);
    sync_directory(folder_);
  }
  for (std::size_t i = 0; i < shards_.size(); ++i) {
    rename_durably(temporary_[i].path(), folder_ / shards_[i].name);
    stale.erase(shards_[i].name);
  }
  if (shards_.size() > 1) write_atomically(folder_ / kWeightsIndexFile, index());
  // The index first: it is the run's only while there are shards.
  for (const std::string& name : std::views::reverse(stale)) fs::remove(folder_ / name);
}

}  // namespace lockstep
