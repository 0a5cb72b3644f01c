#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "lockstep/job/detail/data_keys.h"
#include "lockstep/job/detail/scheduler_options.h"
#include "rules.h"

namespace lockstep {
namespace {

void drop(Invocation& invocation, const std::string& key, std::string& value,
          std::string_view winner) {
  if (value.empty()) return;
  invocation.notes.push_back(fmt::format("{} is ignored: {} decides the model", key, winner));
  invocation.given.erase(key);
  value.clear();
}

void derive_model(Invocation& invocation) {
  ModelSettings& model = invocation.job.model;
  if (model.model_name_or_path.empty()) {
    if (!model.config_name.empty()) drop(invocation, "model_type", model.model_type, "config_name");
    return;
  }
  drop(invocation, "model_type", model.model_type, "model_name_or_path");
  const Command command = invocation.command;
  if (command == Command::kTrain || command == Command::kPlan || command == Command::kPreview)
    return;
  const std::string& output_dir = invocation.job.output.output_dir;
  if (std::error_code missing;
      !output_dir.empty() &&
      !std::filesystem::equivalent(output_dir, model.model_name_or_path, missing)) {
    invocation.notes.push_back(
        fmt::format("the model is {} (model_name_or_path), not the one trained into {}; give "
                    "--model_name_or_path to use that",
                    model.model_name_or_path, output_dir));
  }
  // So that the job which trained a model from scratch can also evaluate it.
  drop(invocation, "config_name", model.config_name, "model_name_or_path");
  drop(invocation, "config_overrides", model.config_overrides, "model_name_or_path");
}

void derive_schedule(Invocation& invocation, const TaskRules& task) {
  ScheduleSettings& schedule = invocation.job.schedule;
  if (const auto rate = task.learning_rate; rate && !invocation.given.contains("learning_rate"))
    schedule.learning_rate = *rate;
  if (schedule.max_steps.value_or(1) <= 0) {
    schedule.max_steps.reset();
    invocation.given.erase("max_steps");
  }
  if (schedule.warmup_steps > 0 && schedule.warmup_ratio > 0) {
    invocation.notes.emplace_back(
        "warmup_steps is ignored: as in transformers 5, warmup_ratio overrides it");
    schedule.warmup_steps = 0;
  }
  const bool warms_up = schedule.warmup_steps > 0 || schedule.warmup_ratio > 0;
  if (warms_up && follows_metric(schedule.lr_scheduler_type))
    invocation.notes.emplace_back("this lr_scheduler_type has no warm-up");
  if (warms_up && schedule.lr_scheduler_type == Scheduler::kConstant) {
    invocation.notes.emplace_back(
        "lr_scheduler_type constant has no warm-up; constant_with_warmup has");
  }
  const BatchSettings& batch = invocation.job.batch;
  if (batch.global_batch_size && batch.gradient_accumulation_steps > 1) {
    invocation.notes.emplace_back(
        "gradient_accumulation_steps is ignored: global_batch_size decides the batch");
  }
}

/// `prefix` is "eval" or "save".
void derive_strategy(Invocation& invocation, std::string_view prefix, std::optional<double> steps,
                     Strategy& strategy) {
  if (steps.value_or(0) <= 0) return;
  if (!invocation.given.contains(fmt::format("{}_strategy", prefix))) strategy = Strategy::kSteps;
  if (strategy != Strategy::kSteps) {
    invocation.notes.push_back(
        fmt::format("{0}_steps is ignored unless {0}_strategy is steps", prefix));
  }
}

void derive_last_evaluation(Invocation& invocation) {
  const DataSettings& data = invocation.job.data;
  EvaluationSettings& evaluation = invocation.job.evaluation;
  if (evaluation.eval_strategy != Strategy::kNo) {
    evaluation.do_eval = false;  // There is a last evaluation anyway, so it is the same job.
  } else if (!may_have_validation_data(data) && data.validation_split_percentage == 0) {
    if (std::exchange(evaluation.do_eval, false))
      invocation.notes.emplace_back("do_eval is ignored: there is no validation data");
  } else if (!evaluation.do_eval && !data.validation_file.empty() &&
             invocation.command == Command::kTrain) {
    invocation.notes.emplace_back(
        "validation_file is ignored with `eval_strategy: no`; do_eval evaluates once at the end");
  }
}

/// A flag overrides the job file's other input, as it would the same key.
void derive_generation_input(CommandLine& invocation) {
  if (invocation.command != Command::kGenerate) return;
  const bool prompt = invocation.flags.contains("prompt");
  const bool file = invocation.flags.contains("input_file");
  if (prompt && !file) invocation.job.input_file.clear();
  if (file && !prompt) invocation.job.generation.prompt.clear();
}

void derive_intervals(Invocation& invocation) {
  Job& job = invocation.job;
  EvaluationSettings& evaluation = job.evaluation;
  if (!may_have_validation_data(job.data) && job.data.validation_split_percentage == 0 &&
      !invocation.given.contains("eval_strategy")) {
    evaluation.eval_strategy = Strategy::kNo;
  } else {
    derive_strategy(invocation, "eval", evaluation.eval_steps, evaluation.eval_strategy);
  }
  derive_last_evaluation(invocation);
  if (!evaluation.evaluates() && !evaluation.sample_prompts.empty()) {
    invocation.notes.emplace_back(
        "sample_prompts is ignored: samples are made at each evaluation, and there is none");
  }
  derive_strategy(invocation, "save", job.output.save_steps, job.output.save_strategy);
  // Copied, since eval_steps affects the best model and so is part of the job's identity, while
  // logging_steps is not.
  if (evaluation.eval_strategy == Strategy::kSteps && !evaluation.eval_steps) {
    evaluation.eval_steps = job.output.logging_steps;
  }
}

void derive_sampling(Invocation& invocation) {
  GenerationSettings& generation = invocation.job.generation;
  const auto& given = invocation.given;
  if (generation.temperature == 0) return;
  if (!given.contains("do_sample")) {
    generation.do_sample =
        given.contains("temperature") || given.contains("top_k") || given.contains("top_p");
  } else if (!generation.do_sample &&
             (generation.temperature != 1 || generation.top_k > 0 || generation.top_p < 1)) {
    invocation.notes.emplace_back("temperature, top_k and top_p are ignored: do_sample is false");
  }
}

}  // namespace

void derive_implied_keys(CommandLine& invocation, TaskList tasks) {
  // `score` and `generate` imply the first task that supports them.
  const auto implied = std::ranges::find_if(
      tasks, [&](const TaskRules& task) { return supports(task, invocation.command); });
  if (implied != tasks.end() && !invocation.given.contains("task"))
    set_task(invocation.job, implied->name);
  derive_model(invocation);
  invocation.job.lora.alpha_given = invocation.given.contains("lora_alpha");
  invocation.job.lora.dropout_given = invocation.given.contains("lora_dropout");
  invocation.job.hardware.checkpointing_given = invocation.given.contains("gradient_checkpointing");
  derive_schedule(invocation,
                  *std::ranges::find(tasks, task_name(invocation.job), &TaskRules::name));
  derive_intervals(invocation);
  derive_sampling(invocation);
  derive_generation_input(invocation);
}

}  // namespace lockstep
