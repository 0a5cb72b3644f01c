#include <algorithm>
#include <initializer_list>

#include "lockstep/base/error.h"
#include "rules.h"

namespace lockstep {
namespace {

void require(bool condition, std::string_view message) {
  if (!condition) throw InputError("{}", message);
}

void check_columns(const Job& job) {
  const TextSettings& text = job.text;
  require(text.prompt_column.empty() == text.response_column.empty(),
          "prompt_column and response_column go together; set both, or text_column alone");
  if (!text.prompt_column.empty()) {
    require(text.text_column.empty(), "set either text_column or prompt_column, not both");
    require(!text.block_size,
            "block_size would join prompts and responses into one stream; set max_length instead");
  }
  const std::size_t columns = job.pairs.pair_columns.size();
  require(columns == 0 || columns == 2,
          "pair_columns must name two columns, such as [sentence1, sentence2]");
}

void check_labels(const PairSettings& pairs) {
  const bool classes = pairs.num_labels.value_or(1) > 1;
  if (pairs.num_labels && pairs.loss) {
    require(classes == (pairs.loss == PairLoss::kCrossEntropy),
            "loss and num_labels disagree: bce and mse need num_labels 1, cross_entropy 2 or more");
  }
  require(!classes || pairs.label_range == PairSettings().label_range,
          "label_range is for scores, but num_labels asks for classes; remove one of them");
}

void check_contradictions(const Job& job) {
  require(!job.hardware.bf16 || !job.hardware.fp16, "set either bf16 or fp16, not both");
  require(job.schedule.warmup_steps == 0 || job.schedule.warmup_ratio == 0,
          "warmup_steps and warmup_ratio both set the warm-up; make one of them 0");
  require(!job.generation.do_sample || job.generation.temperature > 0,
          "do_sample needs a temperature above 0");
  const BatchSettings& batch = job.batch;
  require(batch.per_device_train_batch_size <= INT32_MAX / batch.gradient_accumulation_steps &&
              batch.global_batch_size <= INT32_MAX && batch.per_device_eval_batch_size <= INT32_MAX,
          "a batch holds over two billion examples; lower the batch sizes or "
          "gradient_accumulation_steps");
  check_columns(job);
  check_labels(job.pairs);
}

/// The first of these keys that is not at its default; null if there is none.
const char* first_changed(const Job& job, std::initializer_list<const char*> keys) {
  const auto values = all_keys(job);
  const auto defaults = all_keys(Job());
  for (const char* key : keys) {
    if (values.at(key) != defaults.at(key)) return key;
  }
  return nullptr;
}

void check_task_keys(const Job& job) {
  const auto refuse = [&](std::initializer_list<const char*> keys, std::string_view task) {
    if (const char* key = first_changed(job, keys)) {
      throw InputError("{} is for task {}, but the task is {}; set task or remove the key", key,
                       task, all_keys(job).at("task"));
    }
  };
  if (job.task == TaskKind::kCausalLm) {
    refuse({"pair_columns", "label_column", "label_range", "num_labels", "loss", "group_column"},
           "cross_encoder");
  } else {
    refuse({"text_column", "line_by_line", "block_size", "prompt_column", "sample_prompts"},
           "causal_lm");
  }
}

/// What the job lacks for its metric to be computed; empty when it lacks nothing.
std::string_view missing_for_metric(const Job& job) {
  const std::string& metric = job.evaluation.metric_for_best_model;
  if (metric.empty() || metric == "loss") return {};
  if (metric == "perplexity") return job.task == TaskKind::kCausalLm ? "" : "task causal_lm";
  if (job.task != TaskKind::kCrossEncoder) return "task cross_encoder";
  // An unset num_labels comes from the model, which is not known yet.
  const auto& labels = job.pairs.num_labels;
  if (metric == "pearson" || metric == "spearman") return labels > 1 ? "num_labels 1" : "";
  if (metric == "accuracy" || metric == "macro_f1") return labels == 1 ? "num_labels above 1" : "";
  return job.pairs.group_column.empty() ? "group_column" : "";
}

void check_evaluation(const Job& job) {
  const EvaluationSettings& evaluation = job.evaluation;
  if (evaluation.eval_strategy == Strategy::kNo) {
    require(!evaluation.early_stopping_patience,
            "early_stopping_patience needs evaluation; set eval_strategy to epoch or steps");
    require(!evaluation.eval_on_start,
            "eval_on_start needs evaluation; set eval_strategy to epoch or steps");
  } else {
    require(!job.data.validation_file.empty() || job.data.validation_split_percentage != 0,
            "eval_strategy needs a validation_file, or a validation_split_percentage above 0");
  }
  if (const auto missing = missing_for_metric(job); !missing.empty()) {
    throw InputError("metric_for_best_model {} needs {}", evaluation.metric_for_best_model,
                     missing);
  }
}

void check_training_model(const ModelSettings& model) {
  if (!model.model_name_or_path.empty()) {
    require(model.config_overrides.empty(),
            "config_overrides is for training from scratch; remove it or model_name_or_path");
    return;
  }
  require(!model.config_name.empty() || !model.model_type.empty(),
          "no model is given; set model_name_or_path, or config_name or model_type to train from "
          "scratch");
  require(!model.tokenizer_name.empty(),
          "training from scratch needs tokenizer_name: a folder, a Hub name or `bytes`");
}

void check_lora(const Job& job) {
  constexpr std::int64_t kMostRank = 65536;
  require(job.lora.lora_rank <= kMostRank, "lora_rank is above 65536; 8 to 64 is usual");
  if (job.lora.lora_rank > 0) {
    require(!job.model.model_name_or_path.empty(),
            "lora_rank adapts a pretrained model; set model_name_or_path");
    return;
  }
  if (const char* key = first_changed(
          job, {"lora_alpha", "lora_dropout", "lora_target_modules", "frozen_dtype"})) {
    throw InputError("{} is for LoRA; set lora_rank or remove the key", key);
  }
}

void check_training(const Job& job) {
  check_training_model(job.model);
  check_lora(job);
  require(!job.data.train_file.empty(),
          "no training data is given; set train_file, or use `train eval` to evaluate only");
  require(!job.output.output_dir.empty() || job.output.dry_run,
          "set output_dir, the folder for the trained model");
  check_task_keys(job);
  check_evaluation(job);
}

}  // namespace

void check_job(const Invocation& invocation) {
  const Job& job = invocation.job;
  const bool has_model = !job.model.model_name_or_path.empty();
  check_contradictions(job);
  switch (invocation.command) {
    case Command::kTrain:
      check_training(job);
      break;
    case Command::kEval:
      require(has_model, "`train eval` needs model_name_or_path");
      require(!job.data.validation_file.empty() || !job.data.test_file.empty() ||
                  !job.data.train_file.empty(),
              "`train eval` needs validation_file or test_file, or a train_file to split");
      if (invocation.given.contains("task")) check_task_keys(job);
      break;
    case Command::kScore:
      require(has_model, "`train score` needs model_name_or_path");
      require(!job.input_file.empty(), "`train score` needs input_file");
      require(job.task == TaskKind::kCrossEncoder, "`train score` is for task cross_encoder");
      break;
    case Command::kGenerate:
      require(has_model, "`train generate` needs model_name_or_path");
      require(job.task == TaskKind::kCausalLm, "`train generate` is for task causal_lm");
      break;
    case Command::kTokenize:
      require(has_model || !job.model.tokenizer_name.empty(),
              "`train tokenize` needs model_name_or_path or tokenizer_name");
      require(!job.input_file.empty(), "`train tokenize` needs input_file");
      break;
    case Command::kDoctor:
    case Command::kHelp:
    case Command::kVersion:
      break;
  }
}

}  // namespace lockstep
