#include "lockstep/training/detail/saved_form.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "weight_files.h"

namespace lockstep {
namespace {

/// One fp32 file of those tensors, read from files of any dtype.
Payload as_fp32(const fs::path& folder, std::vector<TensorInfo> tensors) {
  return [folder, tensors = std::move(tensors)](const auto& sink) {
    constexpr std::int64_t kFloatsAtOnce = 1 << 20;
    const Weights weights = Weights::open_folder(folder);
    const std::string header = safetensors_header(tensors);
    sink(std::as_bytes(std::span(header)));
    std::vector<float> values;
    for (const TensorInfo& tensor : tensors) {
      for (std::int64_t first = 0; first < tensor.elements(); first += kFloatsAtOnce) {
        values.resize(std::min(kFloatsAtOnce, tensor.elements() - first));
        weights.read_floats(tensor.name, first, values);
        sink(std::as_bytes(std::span(values)));
      }
    }
  };
}

std::map<std::string, std::string> file_of_each_tensor(const fs::path& folder) {
  return nlohmann::json::parse(read_file(folder / kWeightsIndexFile)).at("weight_map");
}

}  // namespace

SavedForm saved_form(const Job& job) {
  constexpr std::int64_t kDefaultShardSize = 5'000'000'000;
  const OutputSettings& output = job.output;
  const bool large = job.hardware.shard_model.value_or(false) || job.lora.load_in_4bit;
  SavedForm form{Dtype::kF32, output.max_shard_size.value_or(large ? kDefaultShardSize : 0),
                 output.merge_lora.value_or(large ? MergeLora::kEnd : MergeLora::kAlways)};
  if (output.save_dtype == SaveDtype::kBfloat16) form.dtype = Dtype::kBF16;
  if (output.save_dtype == SaveDtype::kFloat16) form.dtype = Dtype::kF16;
  if (job.lora.lora_rank == 0) form.merge = MergeLora::kAlways;
  return form;
}

void publish_in_form(const fs::path& output_dir, const SavedModel& model, const SavedForm& form,
                     const Heartbeat& heartbeat) {
  const ModelFiles& files = model.files;
  const WeightFiles weights(output_dir, model, form, heartbeat);
  // At the top too, where remove_leftovers looks.
  const TemporaryPath adapter(output_dir / kAdapterFolder);
  if (files.adapter) write_synced(adapter.path(), files.adapter, heartbeat);
  if (files.before_renaming) files.before_renaming();
  publish_small_files(output_dir, with_dtype(files.small, form.dtype), heartbeat);
  if (files.adapter) {
    fs::create_directory(output_dir / kAdapterFolder);
    if (files.weights && fs::remove(output_dir / kAdapterFile))
      sync_directory(output_dir / kAdapterFolder);
  }
  weights.publish();
  if (files.adapter) rename_durably(adapter.path(), output_dir / kAdapterFile);
}

void publish_model(const fs::path& output_dir, const ModelFiles& model,
                   const Heartbeat& heartbeat) {
  publish_in_form(output_dir, {model}, {}, heartbeat);
}

SavedModel stored_model(const fs::path& folder, const SavedForm& form) {
  SavedModel model;
  if (fs::exists(folder / kAdapterFile)) model.files.adapter = file_payload(folder / kAdapterFile);
  if (form.merge != MergeLora::kAlways || !holds_weights(folder)) return model;
  if (form.dtype == Dtype::kF32 && fs::exists(folder / kWeightsFile) &&
      holds_weights_in_form(folder, form)) {
    model.files.weights = file_payload(folder / kWeightsFile);
    return model;
  }
  const Weights weights = Weights::open_folder(folder);
  for (const auto& [name, tensor] : weights.tensors())
    model.tensors.push_back({name, Dtype::kF32, tensor.shape});
  model.files.weights = as_fp32(folder, model.tensors);
  model.reassembled = true;
  return model;
}

std::map<std::string, std::string> with_dtype(std::map<std::string, std::string> files,
                                              Dtype dtype) {
  if (dtype == Dtype::kF32) return files;
  auto config = nlohmann::ordered_json::parse(files.at("config.json"));
  config["dtype"] = config["torch_dtype"] = dtype == Dtype::kBF16 ? "bfloat16" : "float16";
  files["config.json"] = config.dump(2) + "\n";
  return files;
}

bool holds_weights(const fs::path& folder) {
  return fs::exists(folder / kWeightsFile) || fs::exists(folder / kWeightsIndexFile);
}

bool holds_model(const fs::path& folder) {
  return holds_weights(folder) || fs::exists(folder / kAdapterFile);
}

bool holds_weights_in_form(const fs::path& folder, const SavedForm& form) {
  if (!holds_weights(folder) || form.merge == MergeLora::kNever) return false;
  const Weights weights = Weights::open_folder(folder);
  const bool split = !fs::exists(folder / kWeightsFile);
  const std::int64_t limit = form.max_shard_size > 0 ? form.max_shard_size : INT64_MAX;
  std::map<std::string, std::string> files;
  if (split) files = file_of_each_tensor(folder);
  std::map<std::string, std::int64_t> file_bytes;
  std::int64_t total = 0;
  for (const auto& [name, tensor] : weights.tensors()) {
    const auto bytes = tensor.elements() * static_cast<std::int64_t>(dtype_size(tensor.dtype));
    const std::int64_t before = file_bytes[files[name]];
    if (tensor.dtype != form.dtype || (before > 0 && before + bytes > limit)) return false;
    file_bytes[files[name]] = before + bytes;
    total += bytes;
  }
  return !split || total > limit;
}

std::string checksum_of_weights(const fs::path& folder, const Heartbeat& heartbeat) {
  if (const fs::path file = folder / kWeightsFile; fs::exists(file)) {
    const std::optional<std::string> noted = safetensors_metadata(file, kWeightsChecksumKey);
    return noted ? *noted : hash_file(file, heartbeat);
  }
  const std::set<std::string> shards = own_shard_files(folder);
  if (!shards.contains(kWeightsIndexFile)) return "";
  const std::string first = file_of_each_tensor(folder).begin()->second;
  return safetensors_metadata(folder / first, kWeightsChecksumKey).value_or("");
}

std::set<std::string> own_shard_files(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("model-") && safetensors_metadata(entry.path(), kWeightsChecksumKey))
      names.insert(name);
  }
  if (!names.empty() && fs::exists(folder / kWeightsIndexFile)) names.insert(kWeightsIndexFile);
  return names;
}

}  // namespace lockstep
