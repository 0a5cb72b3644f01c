// What the first release declares in base and job. Never edit a pin to make it pass.

#include "pin.h"

#include <lockstep/base/environment.h>
namespace compat {
TEST(Declarations, BaseEnvironment) {
  ALIAS(Environment::Variables, std::map<std::string, std::string, std::less<>>);
  FUNCTION(Environment, Environment());
  CONSTRUCTOR(Environment, Environment::Variables);
  FUNCTION(Environment::of_this_process, Environment());
  METHOD(get, std::optional<std::string>(const Environment&, std::string_view));
  METHOD(get_integer, std::optional<std::int64_t>(const Environment&, std::string_view));
  METHOD(cache_home, fs::path(const Environment&));
  static_assert(kCopyable<Environment>);
}
}  // namespace compat

#include <lockstep/base/error.h>
namespace compat {
TEST(Declarations, BaseError) {
  static_assert(kExitDone == 0);
  static_assert(kExitFailed == 1);
  static_assert(kExitBadInput == 2);
  static_assert(kExitResumable == 75);
  static_assert(std::is_convertible_v<Error*, std::runtime_error*>);
  static_assert(std::is_convertible_v<InputError*, Error*>);
  EXPECT_STREQ(InputError("line {}", 3).what(), "line 3");
}
}  // namespace compat

#include <lockstep/base/heartbeat.h>
namespace compat {
TEST(Declarations, BaseHeartbeat) {
  ALIAS(Heartbeat, std::function<void()>);
  FUNCTION(no_heartbeat, void());
}
}  // namespace compat

#include <lockstep/base/files.h>
namespace compat {
TEST(Declarations, BaseFiles) {
  ALIAS(lockstep::fs::path, std::filesystem::path);
  FUNCTION(File::open, File(const fs::path&));
  FUNCTION(File::create, File(const fs::path&));
  FUNCTION(File::append, File(const fs::path&));
  METHOD(path, const fs::path&(const File&));
  METHOD(descriptor, int(const File&));
  METHOD(size, std::uint64_t(const File&));
  METHOD(read_at, void(const File&, std::uint64_t, std::span<std::byte>));
  METHOD(write, void(File&, std::span<const std::byte>));
  METHOD(write, void(File&, std::string_view));
  METHOD(sync, void(File&));
  CONSTRUCTOR(MappedFile, const fs::path&);
  METHOD(bytes, std::span<const std::byte>(const MappedFile&));
  METHOD(text, std::string_view(const MappedFile&));
  FUNCTION(FileLock::try_acquire, std::optional<FileLock>(const fs::path&));
  FUNCTION(FileLock::acquire, FileLock(const fs::path&, const Heartbeat&));
  FUNCTION(read_file, std::string(const fs::path&));
  FUNCTION(hash_file, std::string(const fs::path&));
  FUNCTION(hash_file, std::string(const fs::path&, const Heartbeat&));
  FUNCTION(sync_directory, void(const fs::path&));
  FUNCTION(rename_durably, void(const fs::path&, const fs::path&));
  FUNCTION(write_atomically, void(const fs::path&, std::string_view));
  static_assert(kMovable<File, MappedFile, FileLock>);
}
}  // namespace compat

#include <lockstep/base/hash.h>
namespace compat {
TEST(Declarations, BaseHash) {
  FUNCTION(mix, std::uint64_t(std::uint64_t, std::uint64_t));
  FUNCTION(Hasher, Hasher());
  METHOD(add, Hasher & (Hasher&, std::span<const std::byte>));
  METHOD(add_field, Hasher & (Hasher&, std::string_view));
  METHOD(hex, std::string(const Hasher&));
  FUNCTION(hash64, std::uint64_t(std::string_view));
  static_assert(kMovable<Hasher>);
}
}  // namespace compat

#include <lockstep/base/kernel_files.h>
namespace compat {
TEST(Declarations, BaseKernelFiles) {
  FUNCTION(read_kernel_file, std::string(const fs::path&));
  FUNCTION(read_kernel_number, std::optional<std::int64_t>(const fs::path&));
  FUNCTION(read_kernel_number, std::optional<std::int64_t>(const fs::path&, std::string_view));
  FUNCTION(split_at, std::vector<std::string>(char, const std::string&));
  FUNCTION(cgroup_folders, std::vector<fs::path>(std::string_view, const fs::path&));
}
}  // namespace compat

#include <lockstep/base/memory.h>
namespace compat {
TEST(Declarations, BaseMemory) {
  FUNCTION(peak_resident_bytes, std::int64_t());
  FUNCTION(available_memory_bytes, std::int64_t());
  FUNCTION(available_memory_bytes, std::int64_t(const fs::path&));
}
}  // namespace compat

#include <lockstep/base/pieces.h>
namespace compat {
TEST(Declarations, BasePieces) {
  FUNCTION(for_each_piece, void(const File&, std::uint64_t, const Heartbeat&,
                                const std::function<void(std::span<const std::byte>)>&));
}
}  // namespace compat

#include <lockstep/base/rounding.h>
namespace compat {
TEST(Declarations, BaseRounding) { FUNCTION(divide_up, std::int64_t(std::int64_t, std::int64_t)); }
}  // namespace compat

#include <lockstep/base/stopwatch.h>
namespace compat {
TEST(Declarations, BaseStopwatch) {
  METHOD(seconds, double(const Stopwatch&));
  METHOD(lap, double(Stopwatch&));
  static_assert(kCopyable<Stopwatch>);
}
}  // namespace compat

#include <lockstep/base/strings.h>
namespace compat {
TEST(Declarations, BaseStrings) {
  FUNCTION(ascii_lower, std::string(std::string_view));
  FUNCTION(parse_exact<int>, std::optional<int>(std::string_view));
}
}  // namespace compat

#include <lockstep/job/job.h>
namespace compat {
TEST(Declarations, JobJob) {
  static_assert(count_from_zero(TaskKind::kCausalLm, TaskKind::kCrossEncoder));
  static_assert(count_from_zero(PairLoss::kBce, PairLoss::kMse, PairLoss::kCrossEntropy));
  static_assert(count_from_zero(Scheduler::kLinear, Scheduler::kCosine, Scheduler::kConstant,
                                Scheduler::kConstantWithWarmup));
  static_assert(
      count_from_zero(OptimizerKind::kAdamW, OptimizerKind::kAdafactor, OptimizerKind::kAdamW8bit));
  static_assert(count_from_zero(FrozenDtype::kFloat32, FrozenDtype::kBfloat16));
  static_assert(count_from_zero(Strategy::kNo, Strategy::kSteps, Strategy::kEpoch));
  AGGREGATE(ModelSettings, MEMBER(model_name_or_path, std::string),
            MEMBER(model_revision, std::string), MEMBER(config_name, std::string),
            MEMBER(model_type, std::string), MEMBER(config_overrides, std::string),
            MEMBER(tokenizer_name, std::string), MEMBER(dropout, std::optional<double>),
            MEMBER(bos_token, std::string), MEMBER(eos_token, std::string),
            MEMBER(pad_token, std::string),
            MEMBER(additional_special_tokens, std::vector<std::string>));
  DEFAULTS(ModelSettings, it.model_revision == "main");
  AGGREGATE(LoraSettings, MEMBER(lora_rank, std::int64_t), MEMBER(lora_alpha, double),
            MEMBER(lora_dropout, double), MEMBER(lora_target_modules, std::vector<std::string>),
            MEMBER(frozen_dtype, std::optional<FrozenDtype>));
  DEFAULTS(LoraSettings, it.lora_rank == 0, it.lora_alpha == 8, it.lora_dropout == 0);
  AGGREGATE(DataSettings, MEMBER(train_file, std::vector<std::string>),
            MEMBER(validation_file, std::vector<std::string>),
            MEMBER(test_file, std::vector<std::string>), MEMBER(encoding, std::string),
            MEMBER(column_names, std::vector<std::string>),
            MEMBER(validation_split_percentage, std::optional<double>), MEMBER(shuffle_split, bool),
            MEMBER(max_train_samples, std::optional<std::int64_t>),
            MEMBER(max_eval_samples, std::optional<std::int64_t>), MEMBER(shuffle, bool),
            MEMBER(cache_dir, fs::path));
  DEFAULTS(DataSettings, it.shuffle_split, it.shuffle);
  AGGREGATE(TextSettings, MEMBER(text_column, std::string), MEMBER(line_by_line, bool),
            MEMBER(block_size, std::optional<std::int64_t>),
            MEMBER(max_length, std::optional<std::int64_t>), MEMBER(prompt_column, std::string),
            MEMBER(response_column, std::string));
  DEFAULTS(TextSettings, !it.line_by_line);
  AGGREGATE(PairSettings, MEMBER(pair_columns, std::vector<std::string>),
            MEMBER(label_column, std::string), MEMBER(label_range, std::vector<double>),
            MEMBER(num_labels, std::optional<std::int64_t>), MEMBER(loss, std::optional<PairLoss>),
            MEMBER(group_column, std::string));
  DEFAULTS(PairSettings, it.label_range == std::vector<double>{0, 1});
  AGGREGATE(BatchSettings, MEMBER(per_device_train_batch_size, std::int64_t),
            MEMBER(gradient_accumulation_steps, std::int64_t),
            MEMBER(global_batch_size, std::optional<std::int64_t>),
            MEMBER(per_device_eval_batch_size, std::int64_t));
  DEFAULTS(BatchSettings, it.per_device_train_batch_size == 8, it.gradient_accumulation_steps == 1,
           it.per_device_eval_batch_size == 8);
  AGGREGATE(ScheduleSettings, MEMBER(num_train_epochs, double),
            MEMBER(max_steps, std::optional<std::int64_t>), MEMBER(learning_rate, double),
            MEMBER(lr_scheduler_type, Scheduler), MEMBER(warmup_steps, double),
            MEMBER(warmup_ratio, double), MEMBER(seed, std::uint64_t));
  DEFAULTS(ScheduleSettings, it.num_train_epochs == 3, it.learning_rate == 5e-5,
           it.lr_scheduler_type == Scheduler::kLinear, it.warmup_steps == 0, it.warmup_ratio == 0,
           it.seed == 42);
  AGGREGATE(OptimizerSettings, MEMBER(optim, OptimizerKind), MEMBER(weight_decay, double),
            MEMBER(adam_beta1, double), MEMBER(adam_beta2, double), MEMBER(adam_epsilon, double),
            MEMBER(max_grad_norm, double), MEMBER(shard_optimizer, bool));
  DEFAULTS(OptimizerSettings, it.optim == OptimizerKind::kAdamW, it.weight_decay == 0,
           it.adam_beta1 == 0.9, it.adam_beta2 == 0.999, it.adam_epsilon == 1e-8,
           it.max_grad_norm == 1, it.shard_optimizer);
  AGGREGATE(HardwareSettings, MEMBER(devices, std::vector<std::string>),
            MEMBER(threads, std::optional<std::int64_t>), MEMBER(bf16, bool), MEMBER(fp16, bool),
            MEMBER(tf32, bool), MEMBER(gradient_checkpointing, bool), MEMBER(ddp_timeout, double),
            MEMBER(reference_ops, bool));
  DEFAULTS(HardwareSettings, it.devices == std::vector<std::string>{"auto"}, !it.bf16, !it.fp16,
           !it.tf32, !it.gradient_checkpointing, it.ddp_timeout == 600, !it.reference_ops);
  AGGREGATE(EvaluationSettings, MEMBER(eval_strategy, Strategy),
            MEMBER(eval_steps, std::optional<double>), MEMBER(eval_on_start, bool),
            MEMBER(eval_on_all_ranks, bool), MEMBER(metric_for_best_model, std::string),
            MEMBER(greater_is_better, std::optional<bool>), MEMBER(load_best_model_at_end, bool),
            MEMBER(early_stopping_patience, std::optional<std::int64_t>),
            MEMBER(sample_prompts, std::vector<std::string>),
            MEMBER(max_train_score_samples, std::int64_t));
  DEFAULTS(EvaluationSettings, it.eval_strategy == Strategy::kEpoch, !it.eval_on_start,
           !it.eval_on_all_ranks, it.load_best_model_at_end, it.max_train_score_samples == 5000);
  AGGREGATE(OutputSettings, MEMBER(output_dir, std::string), MEMBER(overwrite_output_dir, bool),
            MEMBER(save_strategy, Strategy), MEMBER(save_steps, std::optional<double>),
            MEMBER(save_minutes, double), MEMBER(save_in_background, std::optional<bool>),
            MEMBER(save_total_limit, std::int64_t), MEMBER(resume, bool),
            MEMBER(resume_from_checkpoint, fs::path), MEMBER(max_minutes, std::optional<double>),
            MEMBER(logging_steps, double), MEMBER(report_to_tensorboard, bool),
            MEMBER(logging_dir, fs::path), MEMBER(profile, bool), MEMBER(dry_run, bool));
  DEFAULTS(OutputSettings, !it.overwrite_output_dir, it.save_strategy == Strategy::kEpoch,
           it.save_minutes == 30, it.save_total_limit == 2, it.resume, it.logging_steps == 10,
           it.report_to_tensorboard, !it.profile, !it.dry_run);
  AGGREGATE(GenerationSettings, MEMBER(prompt, std::string), MEMBER(max_new_tokens, std::int64_t),
            MEMBER(do_sample, bool), MEMBER(temperature, double), MEMBER(top_k, std::int64_t),
            MEMBER(top_p, double));
  DEFAULTS(GenerationSettings, it.max_new_tokens == 50, !it.do_sample, it.temperature == 1,
           it.top_k == 0, it.top_p == 1);
  AGGREGATE(Job, MEMBER(task, TaskKind), MEMBER(model, ModelSettings), MEMBER(lora, LoraSettings),
            MEMBER(data, DataSettings), MEMBER(text, TextSettings), MEMBER(pairs, PairSettings),
            MEMBER(batch, BatchSettings), MEMBER(schedule, ScheduleSettings),
            MEMBER(optimizer, OptimizerSettings), MEMBER(hardware, HardwareSettings),
            MEMBER(evaluation, EvaluationSettings), MEMBER(output, OutputSettings),
            MEMBER(generation, GenerationSettings), MEMBER(input_file, fs::path));
  DEFAULTS(Job, it.task == TaskKind::kCausalLm);
  static_assert(kCopyable<ModelSettings, LoraSettings, DataSettings, TextSettings, PairSettings,
                          BatchSettings, ScheduleSettings, OptimizerSettings, HardwareSettings,
                          EvaluationSettings, OutputSettings, GenerationSettings, Job>);
}
}  // namespace compat

#include <lockstep/job/command_line.h>
namespace compat {
TEST(Declarations, JobCommandLine) {
  static_assert(count_from_zero(Command::kTrain, Command::kEval, Command::kScore,
                                Command::kGenerate, Command::kTokenize, Command::kDoctor,
                                Command::kHelp, Command::kVersion));
  AGGREGATE(Invocation, MEMBER(command, Command), MEMBER(job, Job),
            MEMBER(given, std::set<std::string>), MEMBER(notes, std::vector<std::string>));
  DEFAULTS(Invocation, it.command == Command::kTrain);
  FUNCTION(parse_command_line, Invocation(std::span<const std::string>, const Environment&));
  FUNCTION(help_text, std::string());
  FUNCTION(key_reference, std::string());
  FUNCTION(to_yaml, std::string(const Job&));
  FUNCTION(all_keys, std::map<std::string, std::string>(const Job&));
  FUNCTION(result_keys, std::map<std::string, std::string>(const Job&));
  static_assert(kCopyable<Invocation>);
}
}  // namespace compat
