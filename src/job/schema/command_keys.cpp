#include "lockstep/job/detail/command_keys.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

bool is_one_of(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

// clang-format off
bool selects_tokenizer(std::string_view key) {
  return is_one_of(key, {"model_name_or_path", "model_revision", "tokenizer_name", "bos_token",
                         "eos_token", "pad_token", "additional_special_tokens", "token",
                         "cache_dir", "encoding", "ddp_timeout"});
}

bool steers_template(std::string_view key) {
  return is_one_of(key, {"chat", "chat_template", "chat_template_kwargs", "messages_column"});
}

bool selects_devices(std::string_view key) {
  return is_one_of(key, {"devices", "threads", "bf16", "fp16", "tf32", "ddp_timeout"});
}

bool runs_a_model(std::string_view key) {
  return selects_tokenizer(key) || selects_devices(key) ||
         is_one_of(key, {"task", "trust_remote_code", "reference_ops", "strict_ops",
                         "column_names", "shard_model", "load_in_4bit"});
}

bool reads_pairs(std::string_view key) {
  return is_one_of(key, {"pair_columns", "label_column", "group_column", "num_labels",
                         "max_length", "per_device_eval_batch_size"});
}

bool reads_held_out_data(std::string_view key) {
  return key.starts_with("dataset_") ||
         is_one_of(key, {"train_file", "train_weights", "validation_file", "test_file",
                         "validation_split_percentage", "shuffle_split", "max_eval_samples", "seed",
                         "text_column", "line_by_line", "block_size", "prompt_column",
                         "response_column", "label_range", "loss", "assistant_only_loss",
                         "chosen_column", "rejected_column", "beta", "negative_columns",
                         "num_negatives", "pos_weight"});
}

bool steers_generation(std::string_view key) {
  return is_one_of(key, {"prompt", "input_file", "prompt_column", "max_new_tokens", "do_sample",
                         "temperature", "top_k", "top_p", "seed", "per_device_eval_batch_size"});
}
// clang-format on

std::string_view inputs_of(Command command) {
  switch (command) {
    case Command::kTrain:
    case Command::kPlan:
    case Command::kPreview:
      return "train_file and sample_prompts";
    case Command::kEval:
      return "validation_file and test_file";
    case Command::kGenerate:
      return "prompt or input_file";
    case Command::kDoctor:
      return "no input";
    case Command::kCompare:
      return "the runs' folders";
    default:
      return "input_file";
  }
}

bool is_training_input(std::string_view key) {
  return is_one_of(
      key, {"train_file", "validation_file", "test_file", "dataset_name", "sample_prompts"});
}

}  // namespace

std::string_view command_name(Command command) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"train", "eval", "score", "generate", "tokenize", "doctor",
                                       "help", "version", "plan", "preview", "compare"});
  return kNames.at(static_cast<std::size_t>(command));
}

bool reads_key(Command command, std::string_view key) {
  switch (command) {
    case Command::kTrain:
      return !is_one_of(key, {"input_file", "prompt", "gpus", "as_json", "keep_columns"});
    case Command::kPlan:
      return !is_one_of(key, {"input_file", "prompt", "keep_columns"});
    case Command::kPreview:
      return !is_one_of(key, {"input_file", "prompt", "gpus", "keep_columns"});
    case Command::kEval:
      return runs_a_model(key) || reads_pairs(key) || reads_held_out_data(key) ||
             steers_template(key);
    case Command::kScore:
      return runs_a_model(key) || reads_pairs(key) ||
             is_one_of(key, {"input_file", "text_column", "keep_columns", "top_k"});
    case Command::kGenerate:
      return runs_a_model(key) || steers_generation(key) || steers_template(key);
    case Command::kTokenize:
      return selects_tokenizer(key) || is_one_of(key, {"input_file", "max_length"});
    case Command::kDoctor:
      return selects_devices(key);
    case Command::kCompare:
      return is_one_of(key, {"as_json", "output_dir"});
    default:
      return false;
  }
}

std::string check_ignored_flags(const CommandLine& invocation) {
  const Command command = invocation.command;
  const std::string name =
      command == Command::kTrain ? "training" : fmt::format("`train {}`", command_name(command));
  std::vector<std::string> ignored;
  std::ranges::copy_if(invocation.flags, std::back_inserter(ignored),
                       [&](const std::string& key) { return !reads_key(command, key); });
  // Like its file, a training job's whole command line may be reused, data and all.
  const bool reuses_job =
      (invocation.flags.contains("train_file") || invocation.flags.contains("dataset_name")) &&
      std::ranges::any_of(ignored, [](const std::string& key) {
        return reads_key(Command::kTrain, key) && !is_training_input(key);
      });
  for (const std::string& key : ignored) {
    if (key == "as_json")
      throw InputError(
          "--as_json is for `train plan`, `train preview` and `train compare`, not for {}", name);
    if (key == "gpus")
      throw InputError("--{} is for `train plan`; {} runs on the ranks that you start", key, name);
    if (!reads_key(Command::kTrain, key) || (is_training_input(key) && !reuses_job))
      throw InputError("--{} would not be read: {} takes {}", key, name, inputs_of(command));
  }
  return ignored.empty() ? "" : fmt::format("{} ignores --{}", name, fmt::join(ignored, ", --"));
}

}  // namespace lockstep
