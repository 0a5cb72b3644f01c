#include "trainer_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <regex>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

// clang-format off
constexpr auto kHarmless = std::to_array<std::string_view>({
    "accelerator_config", "batch_eval_metrics", "dataloader_num_workers",
    "dataloader_persistent_workers", "dataloader_pin_memory", "dataloader_prefetch_factor",
    "ddp_backend", "ddp_broadcast_buffers", "ddp_bucket_cap_mb", "ddp_find_unused_parameters",
    "ddp_static_graph", "debug", "disable_tqdm", "dispatch_batches", "do_predict",
    "enable_jit_checkpoint", "eval_accumulation_steps", "eval_do_concat_batches",
    "eval_use_gather_object", "fp16_backend", "fp16_opt_level", "fsdp_config",
    "fsdp_min_num_params", "fsdp_transformer_layer_cls_to_wrap", "gradient_checkpointing_kwargs",
    "half_precision_backend", "hub_always_push", "hub_model_id", "hub_private_repo", "hub_revision",
    "hub_strategy", "hub_token", "include_for_metrics", "include_inputs_for_metrics",
    "include_num_input_tokens_seen", "include_tokens_per_second", "jit_mode_eval", "label_names",
    "length_column_name", "liger_kernel_config", "local_rank", "log_level", "log_level_replica",
    "log_on_each_node", "logging_first_step", "logging_nan_inf_filter", "logging_strategy",
    "low_cpu_mem_usage", "mp_parameters", "overwrite_cache", "prediction_loss_only",
    "preprocessing_num_workers", "project", "push_to_hub_model_id", "push_to_hub_organization",
    "push_to_hub_token", "ray_scope", "remove_unused_columns",
    "restore_callback_states_from_checkpoint", "save_on_each_node", "sharded_ddp",
    "skip_memory_metrics", "torch_compile", "torch_compile_backend", "torch_compile_mode",
    "torch_empty_cache_steps", "torchdynamo", "tp_size", "tpu_metrics_debug", "tpu_num_cores",
    "trackio_bucket_id", "trackio_space_id", "trackio_static_space_id", "use_cache",
    "use_fast_tokenizer", "use_ipex", "use_legacy_prediction_loop", "use_liger_kernel",
    "use_mps_device", "xpu_backend",
});
// clang-format on

constexpr std::string_view kSharding =
    "shard_model shards the weights, gradients and optimizer state";
constexpr std::string_view kBalanced =
    "batches are never padded, so there is nothing to gain; the order stays random";
constexpr std::string_view kPrecision =
    "master weights are fp32, and save_dtype decides what is saved; bfloat16 sets `bf16: auto` "
    "unless bf16 or fp16 is set";
constexpr std::string_view kEvalPrecision = "evaluation uses the precision of training";

constexpr auto kUnsupported = std::to_array<UnsupportedFlag>({
    {"average_tokens_across_devices", "true"},
    {"bnb_4bit_quant_type", "nf4"},
    {"bnb_4bit_use_double_quant", "true"},
    {"data_seed", "", "seed decides the order of the data too"},
    {"dataloader_drop_last", "false", "an epoch's last, short batch is always trained"},
    {"deepspeed", "", kSharding},
    {"do_train", "true", "`train eval` evaluates without training"},
    {"eval_delay", "0"},
    {"fsdp", "false", "only full_shard and auto_wrap have a counterpart, which is shard_model"},
    {"ignore_data_skip", "false", "resuming skips data at no cost"},
    {"keep_linebreaks", "true"},
    {"label_smoothing_factor", "0"},
    {"load_in_8bit", "false", "load_in_4bit quantizes the frozen matrices"},
    {"mlm", "false"},
    {"neftune_noise_alpha", "0"},
    {"optim_args", ""},
    {"optim_target_modules", ""},
    {"parallelism_config", "", kSharding},
    {"past_index", "-1"},
    {"push_to_hub", "false", "upload output_dir afterwards with `hf upload`"},
    {"split_batches", "false", "global_batch_size sets the batch over all ranks"},
});

constexpr auto kShorthands = std::to_array<Shorthand>({
    {"activation_checkpointing", "gradient_checkpointing", "true"},
    {"adafactor", "optim", "adafactor"},
    {"fsdp", "shard_model", "true", "full_shard"},
    {"no_cuda", "devices", "cpu"},
    {"train_sampling_strategy", "shuffle", "false", "sequential"},
    {"use_cpu", "devices", "cpu"},
});

/// A flag without a value means `true`.
std::string value_of(const Setting& setting) {
  if (setting.is_flag() && setting.words.empty()) return "true";
  return fmt::format("{}", fmt::join(setting.words, ","));
}

bool is_neutral(const UnsupportedFlag& flag, const std::string& value, const Job& job) {
  if (means_unset(value) || value == "{}" || value == "[]") return true;
  if (flag.name == "data_seed") return value == std::to_string(job.schedule.seed);
  if (const auto number = parse_number(flag.neutral)) return parse_number(value) == number;
  if (const auto state = parse_switch(flag.neutral)) return parse_switch(value) == state;
  return value == flag.neutral;
}

std::string explain(const ExplainedFlag& flag, const Setting& setting, Invocation& invocation) {
  std::string value = ascii_lower(value_of(setting));
  if (is_neutral({flag.name, flag.neutral}, value, invocation.job)) return "";
  if (const auto state = parse_switch(value)) value = *state ? "true" : "false";
  if (std::ranges::count(flag.values, value) == 0) {
    throw InputError("{} must be one of {}, {}, not '{}'", setting.label(), flag.neutral,
                     fmt::join(flag.values, ", "), value);
  }
  if (value == "bfloat16" && !invocation.given.contains("bf16") && !invocation.job.hardware.fp16)
    invocation.job.hardware.bf16_auto = true;
  return fmt::format("{} {}: {}", flag.name, value, flag.note);
}

/// Trainer's `fsdp` is a list of options. Blocks are always wrapped one by one.
std::string fsdp_strategy(const std::string& options) {
  const std::string strategy =
      std::regex_replace(ascii_lower(options), std::regex(R"(auto_wrap|[\s,'"\[\]])"), "");
  return parse_switch(strategy) == true ? "full_shard" : strategy;
}

/// The one option of Accelerate that changes what a step trains on. The value is JSON or its file.
void refuse_split_batches(const Setting& setting) {
  const std::string value = value_of(setting);
  std::error_code too_long;
  const std::string text = fs::is_regular_file(value, too_long) ? read_file(value) : value;
  if (std::regex_search(text, std::regex(R"(split_batches\W{1,9}true)", std::regex::icase))) {
    throw InputError(
        "{}: split_batches is not supported; global_batch_size sets the batch over all ranks",
        setting.label());
  }
}

}  // namespace

std::span<const std::string_view> harmless_trainer_flags() { return kHarmless; }

std::span<const UnsupportedFlag> unsupported_trainer_flags() { return kUnsupported; }

std::span<const ExplainedFlag> explained_trainer_flags() {
  static const std::vector<ExplainedFlag> flags = {
      {"bf16_full_eval", {"true"}, "false", kEvalPrecision},
      {"dtype", {"auto", "bfloat16", "float16"}, "float32", kPrecision},
      {"fp16_full_eval", {"true"}, "false", kEvalPrecision},
      {"full_determinism",
       {"true"},
       "false",
       "runs on CPUs repeat bit for bit, and runs on GPUs only up to rounding"},
      {"group_by_length", {"true"}, "false", kBalanced},
      {"save_safetensors", {"false"}, "true", "weights are always saved as safetensors"},
      {"streaming",
       {"true"},
       "false",
       "data is tokenized to disk and memory-mapped, and each epoch is shuffled as a whole"},
      {"torch_dtype", {"auto", "bfloat16", "float16"}, "float32", kPrecision},
      {"train_sampling_strategy", {"group_by_length"}, "random", kBalanced},
  };
  return flags;
}

std::span<const Shorthand> trainer_shorthands() { return kShorthands; }

std::vector<std::string_view> trainer_flag_names() {
  std::vector<std::string_view> names(kHarmless.begin(), kHarmless.end());
  for (const UnsupportedFlag& flag : kUnsupported) names.push_back(flag.name);
  for (const ExplainedFlag& flag : explained_trainer_flags()) names.push_back(flag.name);
  for (const Shorthand& shorthand : kShorthands) names.push_back(shorthand.name);
  return names;
}

bool is_trainer_flag(std::string_view name) {
  return std::ranges::count(trainer_flag_names(), name) > 0;
}

Setting expand_shorthand(Setting setting) {
  const auto* shorthand = std::ranges::find(kShorthands, setting.name, &Shorthand::name);
  if (shorthand == kShorthands.end()) return setting;
  const std::string value =
      setting.name == "fsdp" ? fsdp_strategy(value_of(setting)) : value_of(setting);
  if (shorthand->given == "true") {
    const auto state = means_unset(value) ? false : parse_switch(value);
    if (!state) throw InputError("{} must be true or false, not '{}'", setting.label(), value);
    if (!*state) return setting;
  } else if (value != shorthand->given) {
    return setting;
  }
  return {.name = std::string(shorthand->key),
          .words = {std::string(shorthand->value)},
          .origin = setting.origin};
}

std::string apply_trainer_flag(const Setting& setting, Invocation& invocation) {
  const auto explained = explained_trainer_flags();
  if (const auto found = std::ranges::find(explained, setting.name, &ExplainedFlag::name);
      found != explained.end())
    return explain(*found, setting, invocation);
  if (setting.name == "accelerator_config") refuse_split_batches(setting);
  const auto* flag = std::ranges::find(kUnsupported, setting.name, &UnsupportedFlag::name);
  if (flag == kUnsupported.end()) return "";
  if (setting.shape != Setting::Shape::kNested &&
      is_neutral(*flag, value_of(setting), invocation.job))
    return "";
  std::string message = fmt::format("{} is not supported", setting.label());
  if (!flag->neutral.empty()) message += fmt::format(" unless it is {}", flag->neutral);
  message += flag->advice.empty() ? "; remove it" : fmt::format("; remove it ({})", flag->advice);
  throw InputError("{}", message);
}

}  // namespace lockstep
