#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

// The job as typed settings. Each member has its key's name; the key table documents and checks
// them. An empty string, list or optional means "not set".

namespace lockstep {

enum class TaskKind { kCausalLm, kCrossEncoder };
enum class PairLoss {
  kBce,
  kMse,
  kCrossEntropy,
  kMultipleNegatives,
  kLambda,
  kListNet,
  kRankNet,
  kMarginMse
};
/// Whether it compares the documents of a query, as opposed to judging each pair alone.
inline bool is_ranking_loss(PairLoss loss) { return loss > PairLoss::kCrossEntropy; }
enum class Scheduler {
  kLinear,
  kCosine,
  kConstant,
  kConstantWithWarmup,
  kCosineWithRestarts,
  kPolynomial,
  kInverseSqrt,
  kCosineWithMinLr,
  kCosineWarmupWithMinLr,
  kWarmupStableDecay,
  kReduceLrOnPlateau,
  kGreedy,
};
enum class OptimizerKind { kAdamW, kAdafactor, kAdamW8bit };
enum class FrozenDtype { kFloat32, kBfloat16, kFloat16 };
enum class SaveDtype { kFloat32, kBfloat16, kFloat16 };
enum class MergeLora { kAlways, kEnd, kNever };
enum class Strategy { kNo, kSteps, kEpoch, kBest };
/// The version of the rules by which data files and model folders are read. A run keeps the one
/// that it began with.
enum class DataRules { kVersion1 = 1, kVersion2 = 2 };
inline constexpr DataRules kNewestDataRules = DataRules::kVersion2;

struct ModelSettings {
  std::string model_name_or_path;
  std::string model_revision = "main";
  std::string config_name;
  std::string model_type;
  std::string config_overrides;  // "n_layer=2,n_embd=64"
  std::string tokenizer_name;
  std::optional<double> dropout;
  std::string bos_token;
  std::string eos_token;
  std::string pad_token;
  std::vector<std::string> additional_special_tokens;
  std::string token;  // For the Hub. It is never printed or saved.
  bool trust_remote_code = false;
  std::string chat_template;
};

struct LoraSettings {
  std::int64_t lora_rank = 0;  // 0 trains all weights.
  double lora_alpha = 8;
  double lora_dropout = 0;
  std::vector<std::string> lora_target_modules;  // Unset: PEFT's for the family.
  std::optional<FrozenDtype> frozen_dtype;
  // Not keys. They tell a default that the job has set from one that leaves it to an adapter.
  bool alpha_given = false, dropout_given = false;
  bool load_in_4bit = false;
};

struct DatasetSettings {
  std::string dataset_name;
  std::string dataset_config_name;
  std::string dataset_revision = "main";
  std::string dataset_train_split = "train";
  std::string dataset_validation_split;  // Unset: `validation`, if there is one.
  std::string dataset_test_split;
  // Not keys. Which of train_file and the like hold the data set's files, and not the job's own.
  std::vector<std::string> filled_keys;
  std::optional<std::int64_t>
      unfetched_bytes;  // Of training files that `train plan` did not fetch.
};

struct DataSettings {
  // Paths or glob patterns.
  std::vector<std::string> train_file;
  std::vector<std::string> validation_file;
  std::vector<std::string> test_file;
  std::string encoding;
  std::vector<std::string> column_names;
  std::optional<double> validation_split_percentage;  // Unset: 5, but at most 5,000 examples.
  bool shuffle_split = true;
  std::optional<std::int64_t> max_train_samples;
  std::optional<std::int64_t> max_eval_samples;
  bool shuffle = true;
  std::filesystem::path cache_dir;     // Unset: `lockstep` under the XDG cache folder.
  DataRules rules = kNewestDataRules;  // Not a key.
  std::vector<double> train_weights;
  DatasetSettings dataset;
};

struct TextSettings {
  std::string text_column;
  bool line_by_line = false;
  std::optional<std::int64_t> block_size;
  std::optional<std::int64_t> max_length;
  std::string prompt_column;
  std::string response_column;
};

struct PairSettings {
  std::vector<std::string> pair_columns;
  std::string label_column;
  std::vector<double> label_range = {0, 1};
  std::optional<std::int64_t> num_labels;  // Unset: the model's or the data's classes, else 1.
  std::optional<PairLoss> loss;
  std::string group_column;
  std::int64_t num_negatives = 4;
  std::optional<double> pos_weight;
  std::vector<std::string> keep_columns;  // For `train score`.
  std::vector<std::string> negative_columns;
};

struct ChatSettings {
  std::string messages_column;
  std::string chat_template_kwargs;  // A JSON object.
  bool assistant_only_loss = true;
  std::optional<bool> chat;
};

enum class PreferenceLoss { kSigmoid, kHinge, kIpo };

struct PreferenceSettings {
  std::string chosen_column;
  std::string rejected_column;
  double beta = 0.1;
  std::optional<PreferenceLoss> loss;  // Shares the key `loss` with PairSettings.
};

struct BatchSettings {
  std::int64_t per_device_train_batch_size = 8;
  std::int64_t gradient_accumulation_steps = 1;
  std::optional<std::int64_t> global_batch_size;
  std::int64_t per_device_eval_batch_size = 8;
  bool auto_find_batch_size = true;
};

struct ScheduleSettings {
  double num_train_epochs = 3;
  std::optional<std::int64_t> max_steps;
  double learning_rate = 5e-5;
  Scheduler lr_scheduler_type = Scheduler::kLinear;
  double warmup_steps = 0;
  double warmup_ratio = 0;
  std::uint64_t seed = 42;
  std::map<std::string, std::string> lr_scheduler_kwargs;
};

struct OptimizerSettings {
  OptimizerKind optim = OptimizerKind::kAdamW;
  double weight_decay = 0;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.999;
  double adam_epsilon = 1e-8;
  double max_grad_norm = 1;  // 0 turns clipping off.
  bool shard_optimizer = true;
};

struct HardwareSettings {
  std::vector<std::string> devices = {"auto"};  // One of auto, cpu, cuda; or indices or UUIDs.
  std::optional<std::int64_t> threads;
  bool bf16 = false;
  bool fp16 = false;
  bool tf32 = false;
  bool gradient_checkpointing = false;
  double ddp_timeout = 600;
  bool reference_ops = false;
  bool bf16_auto = false;  // `bf16: auto`. Opening a workload turns it into a value of `bf16`.
  bool strict_ops = false;
  std::optional<bool> shard_model;
  // Not a key. It tells an explicit `gradient_checkpointing: false` from the default.
  bool checkpointing_given = false;
};

struct EvaluationSettings {
  Strategy eval_strategy = Strategy::kEpoch;
  std::optional<double> eval_steps;  // Unset with `steps`: logging_steps.
  bool eval_on_start = false;
  bool eval_on_all_ranks = false;
  std::string metric_for_best_model;  // Without the `eval_` prefix.
  std::optional<bool> greater_is_better;
  bool load_best_model_at_end = true;
  std::optional<std::int64_t> early_stopping_patience;
  std::vector<std::string> sample_prompts;
  std::int64_t max_train_score_samples = 5000;  // Training examples scored at the end.
  bool do_eval = false;                         // Set only with `eval_strategy: no`.
  bool score_base_model = true;

  [[nodiscard]] bool evaluates() const { return eval_strategy != Strategy::kNo || do_eval; }
};

struct OutputSettings {
  std::string output_dir;  // May still hold {model} and {time}.
  bool overwrite_output_dir = false;
  Strategy save_strategy = Strategy::kEpoch;
  std::optional<double> save_steps;  // Unset with `steps`: 500. 0 or less: no step saves.
  double save_minutes = 30;          // 0 turns timed saves off.
  std::optional<bool> save_in_background;
  std::int64_t save_total_limit = 2;  // 0 keeps all.
  bool resume = true;                 // False for `resume_from_checkpoint: false`.
  std::filesystem::path resume_from_checkpoint;
  std::optional<double> max_minutes;
  double logging_steps = 10;
  bool report_to_tensorboard = true;
  std::filesystem::path logging_dir;  // Unset: `runs` in output_dir.
  bool profile = false;
  bool dry_run = false;
  bool save_only_model = false;
  bool resume_requested = false;  // True for `resume_from_checkpoint: true`.
  SaveDtype save_dtype = SaveDtype::kFloat32;
  std::optional<std::int64_t> max_shard_size;  // In bytes.
  std::optional<MergeLora> merge_lora;
  bool report_to_mlflow = false;
  std::string run_name;
};

/// For `train generate` and for `sample_prompts`.
struct GenerationSettings {
  std::string prompt;
  std::int64_t max_new_tokens = 50;
  bool do_sample = false;  // Giving temperature (above 0), top_k or top_p implies it.
  double temperature = 1;
  std::int64_t top_k = 0;  // 0 keeps every token.
  double top_p = 1;
};

/// For `train plan`, `train preview` and `train compare`.
struct PlanSettings {
  std::string gpus;
  bool as_json = false;
};

struct Job {
  TaskKind task = TaskKind::kCausalLm;
  ModelSettings model;
  LoraSettings lora;
  DataSettings data;
  TextSettings text;
  PairSettings pairs;
  BatchSettings batch;
  ScheduleSettings schedule;
  OptimizerSettings optimizer;
  HardwareSettings hardware;
  EvaluationSettings evaluation;
  OutputSettings output;
  GenerationSettings generation;
  std::filesystem::path input_file;  // For `train score`, `generate` and `tokenize`.
  std::string other_task;  // The name of a task that has no TaskKind. If set, it replaces `task`.
  PlanSettings plan;
  ChatSettings chat;
  PreferenceSettings preferences;
};

}  // namespace lockstep
