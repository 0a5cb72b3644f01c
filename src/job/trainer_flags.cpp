#include "trainer_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

// clang-format off
constexpr auto kHarmless = std::to_array<std::string_view>({
    "accelerator_config", "auto_find_batch_size", "batch_eval_metrics", "bf16_full_eval",
    "dataloader_num_workers", "dataloader_persistent_workers", "dataloader_pin_memory",
    "dataloader_prefetch_factor", "ddp_backend", "ddp_broadcast_buffers", "ddp_bucket_cap_mb",
    "ddp_find_unused_parameters", "ddp_static_graph", "debug", "disable_tqdm", "dispatch_batches",
    "do_eval", "do_predict", "enable_jit_checkpoint", "eval_accumulation_steps",
    "eval_do_concat_batches", "eval_use_gather_object", "fp16_backend", "fp16_full_eval",
    "fp16_opt_level", "fsdp_config", "fsdp_min_num_params", "fsdp_transformer_layer_cls_to_wrap",
    "full_determinism", "gradient_checkpointing_kwargs", "half_precision_backend",
    "hub_always_push", "hub_model_id", "hub_private_repo", "hub_revision", "hub_strategy",
    "hub_token", "include_for_metrics", "include_inputs_for_metrics",
    "include_num_input_tokens_seen", "include_tokens_per_second", "jit_mode_eval", "label_names",
    "length_column_name", "liger_kernel_config", "local_rank", "log_level", "log_level_replica",
    "log_on_each_node", "logging_first_step", "logging_nan_inf_filter", "logging_strategy",
    "low_cpu_mem_usage", "mp_parameters", "overwrite_cache", "prediction_loss_only",
    "preprocessing_num_workers", "project", "push_to_hub_model_id", "push_to_hub_organization",
    "push_to_hub_token", "ray_scope", "remove_unused_columns",
    "restore_callback_states_from_checkpoint", "run_name", "save_on_each_node", "save_only_model",
    "save_safetensors", "sharded_ddp", "skip_memory_metrics", "streaming", "token",
    "torch_compile", "torch_compile_backend", "torch_compile_mode", "torch_empty_cache_steps",
    "torchdynamo", "tp_size", "tpu_metrics_debug", "tpu_num_cores", "trackio_bucket_id",
    "trackio_space_id", "trackio_static_space_id", "trust_remote_code", "use_auth_token",
    "use_cache", "use_fast_tokenizer", "use_ipex", "use_legacy_prediction_loop",
    "use_liger_kernel", "use_mps_device", "xpu_backend",
});
// clang-format on

constexpr std::string_view kExportData = "save the data set as JSON Lines and set train_file";
constexpr std::string_view kSharding = "shard_optimizer shares out the optimizer's state";
constexpr std::string_view kBalanced = "batches are balanced by length and never padded";
constexpr std::string_view kPrecision = "weights stay in fp32; set bf16 or fp16 for speed";

constexpr auto kUnsupported = std::to_array<UnsupportedFlag>({
    {"average_tokens_across_devices", "true"},
    {"data_seed", "", "seed decides the order of the data too"},
    {"dataloader_drop_last", "false", "an epoch's last, short batch is always trained"},
    {"dataset_config_name", "", kExportData},
    {"dataset_name", "", kExportData},
    {"deepspeed", "", kSharding},
    {"do_train", "true", "`train eval` evaluates without training"},
    {"dtype", "float32", kPrecision},
    {"eval_delay", "0"},
    {"fsdp", "false", kSharding},
    {"group_by_length", "false", kBalanced},
    {"ignore_data_skip", "false", "resuming skips data at no cost"},
    {"keep_linebreaks", "true"},
    {"label_smoothing_factor", "0"},
    {"lr_scheduler_kwargs", ""},
    {"mlm", "false"},
    {"neftune_noise_alpha", "0"},
    {"optim_args", ""},
    {"optim_target_modules", ""},
    {"parallelism_config", "", kSharding},
    {"past_index", "-1"},
    {"push_to_hub", "false", "upload output_dir afterwards with `hf upload`"},
    {"split_batches", "false", "global_batch_size sets the batch over all ranks"},
    {"torch_dtype", "float32", kPrecision},
    {"train_sampling_strategy", "random", "`shuffle: false` keeps the file's order"},
});

constexpr auto kShorthands = std::to_array<Shorthand>({
    {"adafactor", "optim", "adafactor"},
    {"no_cuda", "devices", "cpu"},
    {"use_cpu", "devices", "cpu"},
});

/// A bare flag says `true`.
std::string value_of(const Setting& setting) {
  if (setting.is_flag() && setting.words.empty()) return "true";
  return fmt::format("{}", fmt::join(setting.words, ","));
}

bool is_neutral(const UnsupportedFlag& flag, const std::string& value, const Job& job) {
  if (means_unset(value) || value == "{}" || value == "[]") return true;
  if (flag.name == "data_seed") return value == std::to_string(job.schedule.seed);
  if (flag.name.ends_with("dtype") && value == "auto") return true;
  if (const auto number = parse_number(flag.neutral)) return parse_number(value) == number;
  if (const auto state = parse_switch(flag.neutral)) return parse_switch(value) == state;
  return value == flag.neutral;
}

}  // namespace

std::span<const std::string_view> harmless_trainer_flags() { return kHarmless; }

std::span<const UnsupportedFlag> unsupported_trainer_flags() { return kUnsupported; }

std::span<const Shorthand> trainer_shorthands() { return kShorthands; }

std::vector<std::string_view> trainer_flag_names() {
  std::vector<std::string_view> names(kHarmless.begin(), kHarmless.end());
  for (const UnsupportedFlag& flag : kUnsupported) names.push_back(flag.name);
  for (const Shorthand& shorthand : kShorthands) names.push_back(shorthand.name);
  return names;
}

bool is_trainer_flag(std::string_view name) {
  return std::ranges::count(trainer_flag_names(), name) > 0;
}

Setting expand_shorthand(Setting setting) {
  const auto* shorthand = std::ranges::find(kShorthands, setting.name, &Shorthand::name);
  if (shorthand == kShorthands.end()) return setting;
  const std::string value = value_of(setting);
  const auto state = means_unset(value) ? false : parse_switch(value);
  if (!state) throw InputError("{} must be true or false, not '{}'", setting.label(), value);
  if (!*state) return setting;
  return {.name = std::string(shorthand->key),
          .words = {std::string(shorthand->value)},
          .origin = setting.origin};
}

void check_trainer_flag(const Setting& setting, const Job& job) {
  const auto* flag = std::ranges::find(kUnsupported, setting.name, &UnsupportedFlag::name);
  if (flag == kUnsupported.end()) return;
  if (setting.shape != Setting::Shape::kNested && is_neutral(*flag, value_of(setting), job)) return;
  std::string message = fmt::format("{} is not supported", setting.label());
  if (!flag->neutral.empty()) message += fmt::format(" unless it is {}", flag->neutral);
  message += flag->advice.empty() ? "; remove it" : fmt::format("; remove it ({})", flag->advice);
  throw InputError("{}", message);
}

}  // namespace lockstep
