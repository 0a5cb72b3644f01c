#include "plan_text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "attention_cost.h"
#include "lockstep/base/rounding.h"
#include "lockstep/job/command_line.h"
#include "lockstep/models/detail/ops_target.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/report/format.h"
#include "lockstep/text/detail/chat_template.h"
#include "lockstep/training/detail/utilization.h"
#include "resources.h"

namespace lockstep {
namespace {

const char* type_name(at::ScalarType dtype) {
  if (dtype == at::kFloat) return "fp32";
  return dtype == at::kHalf ? "fp16" : "bf16";
}

/// What an fp32 job gives up on a GPU with tensor cores; empty for any other job.
std::string tensor_core_line(const Rank& rank) {
  constexpr int kFirstWithTensorCores = 70;
  const Gpu* gpu = rank.gpu();
  if (gpu == nullptr || gpu->compute_capability < kFirstWithTensorCores ||
      rank.dtype() != at::kFloat || rank.settings().tf32) {
    return "";
  }
  const bool has_bf16 = gpu->compute_capability >= kAmpere;
  const auto rates = peak_rates(*gpu);
  const std::string gain =
      rates ? fmt::format("{:.0f} times as fast ({:.0f} against {:.0f} TFLOP/s)",
                          rates->half / rates->fp32, rates->half / 1e12, rates->fp32 / 1e12)
            : "several times as fast";
  return plan_line(
      "speed", fmt::format("fp32 matmuls leave the tensor cores idle; with `{}` their peak is {}",
                           has_bf16 ? "bf16: auto" : "fp16: true", gain));
}

/// Empty for a validation split, which has no files of its own.
std::string files_line(const Corpus& corpus, const std::string& key) {
  const auto found = corpus.read.find(key);
  if (found == corpus.read.end()) return "";
  const auto& [files, columns] = found->second;
  return plan_line("", fmt::format("from {}{}", format_count(files, "file"),
                                   columns.empty() ? ""
                                                   : fmt::format(", column{} {:?}",
                                                                 columns.size() > 1 ? "s" : "",
                                                                 fmt::join(columns, ", "))));
}

std::string source_lines(const Corpus& corpus) {
  std::string text;
  for (const auto& [name, layout, examples] : corpus.sources) {
    text += plan_line(
        "", fmt::format("{} ({}): {} per epoch, from its {}", name, layout,
                        format_count(examples.per_epoch, "example"), format_count(examples.size)));
  }
  return text;
}

std::string layout_line(const Workload& workload) {
  const ChatTemplate* chat = workload.source.chat.get();
  if (chat == nullptr) return plan_line("layout", workload.corpus.layout);
  const std::string date = chat->date();
  return plan_line(
      "layout",
      fmt::format("{}, through the chat template{}; a turn ends with {:?}", workload.corpus.layout,
                  date.empty() ? "" : " as on " + date, chat->ends().answer));
}

std::string data_lines(const Corpus& corpus) {
  std::string text;
  for (const auto& [topic, key, dataset] : {std::tuple{"training", "train_file", corpus.train},
                                            {"validation", "validation_file", corpus.validation},
                                            {"test", "test_file", corpus.test}}) {
    if (!dataset) continue;
    const DatasetTotals totals = dataset->totals();
    text += plan_line(
        topic, fmt::format("{}, {}, {} truncated to {}", format_count(dataset->size(), "example"),
                           format_count(totals.tokens, "token"), format_count(totals.cut),
                           format_count(corpus.max_length, "token")));
    text += files_line(corpus, key);
    if (dataset == corpus.train) text += source_lines(corpus);
  }
  if (corpus.skipped > 0)
    text += plan_line("skipped",
                      format_count(corpus.skipped, "record") + " with nothing to learn from");
  return text;
}

/// Whether another number of ranks would give this model.
std::string rank_invariance_line(const Plan& plan, const Rank& rank, const Job& job,
                                 const Workload& workload) {
  const bool fused_dropout = !rank.device().is_cpu() &&
                             ops_target(workload.source.architecture).attention_dropout &&
                             workload.ops.attention.forward != reference::attention().forward &&
                             workload.ops.attention.forward != gpu::capped_attention().forward;
  if (fused_dropout)
    return "no: the GPU's fused attention draws its own dropout (reference_ops or `dropout: 0` "
           "avoids that)";
  if (job.batch.global_batch_size) return "yes, on any number of ranks";
  return fmt::format("on any number of ranks, with `global_batch_size: {}`",
                     plan.global_batch_size);
}

std::string evaluation_line(const Plan& plan, const Job& job) {
  if (!plan.evaluates) return "none; the last model is kept";
  const std::string when =
      plan.eval_interval > 0
          ? fmt::format("every {} and ", format_count(plan.eval_interval, "step"))
          : "";
  return fmt::format("{}at the end, on {}; the best has the {} {}", when,
                     job.evaluation.eval_on_all_ranks || job.hardware.shard_model.value_or(false)
                         ? "all ranks"
                         : "rank 0",
                     plan.greater_is_better ? "highest" : "lowest", plan.metric);
}

std::string checkpoint_line(const Plan& plan, const Job& job) {
  if (job.output.save_strategy == Strategy::kNo) return "only if the job is stopped";
  std::vector<std::string> times;
  if (plan.save_interval > 0) times.push_back("every " + format_count(plan.save_interval, "step"));
  if (job.output.save_minutes > 0)
    times.push_back(fmt::format("every {:g} minutes", job.output.save_minutes));
  if (plan.evaluates) times.emplace_back("at each new best");
  times.emplace_back("at the end");
  return fmt::format("{}{}", fmt::join(times, ", "),
                     plan.saves_in_background ? "; written in the background" : "");
}

}  // namespace

std::string plan_line(std::string_view topic, std::string_view text) {
  return fmt::format("\n  {:<12} {}", topic, text);
}

std::string model_lines(const Job& job, const ModelSource& source, const Parameters& parameters) {
  std::int64_t elements = 0;
  for (const Parameter* weight : parameters.model_weights()) elements += weight->elements();
  const std::string& name = job.model.model_name_or_path;
  std::string text = plan_line(
      "model", fmt::format("{} from {}, {}", source.config.text("model_type"),
                           name.empty() ? "scratch" : name, format_count(elements, "parameter")));
  if (const auto& lora = source.architecture.lora) {
    text += plan_line(
        "LoRA", fmt::format("{}rank {} on {}; {} trained, the rest frozen in {}{}",
                            source.adapter ? "the given adapter goes on: " : "", lora->rank,
                            format_count(std::ssize(lora->targets), "layer"),
                            format_count(parameters.elements(), "parameter"),
                            lora->nf4 ? "4 bits (NF4) and " : "", type_name(lora->frozen_dtype)));
  }
  return text;
}

std::string sharding_line(const Architecture& model, const Job& job, int ranks) {
  if (ranks == 1) return "";
  const Sharded sharded = choose_sharded(job, model, ranks);
  const bool state = shards_state(job.optimizer);
  if (sharded == Sharded::kMasterWeights)
    return plan_line("sharded", "the optimizer's state and the fp32 master weights");
  if (sharded == Sharded::kNothing)
    return plan_line("sharded", state ? "the optimizer's state" : "nothing");
  return plan_line(
      "sharded",
      fmt::format("{}{}", model.lora ? "the frozen weights" : "the weights, the gradients",
                  state ? " and the optimizer's state" : ""));
}

std::string global_batch_line(const Job& job, std::int64_t global_batch_size, int ranks) {
  const std::int64_t per_rank = divide_up(global_batch_size, ranks);
  return plan_line(
      "global batch",
      fmt::format("{}: up to {} per rank, {} at a time", format_count(global_batch_size, "example"),
                  per_rank, std::min(per_rank, job.batch.per_device_train_batch_size)));
}

std::string describe_plan(const Plan& plan, const Rank& rank, const Job& job,
                          const Workload& workload) {
  const int ranks = rank.world().size();
  const Schedule& schedule = plan.schedule;
  const auto keys = all_keys(job);

  std::string text = "Plan";
  const std::vector<std::string> places = rank.describe_ranks();
  for (int i = 0; i < ranks; ++i) text += plan_line(fmt::format("rank {}", i), places[i]);
  text += plan_line("back end", rank.collectives().name() +
                                    (job.hardware.reference_ops ? ", reference ops" : ""));
  text += plan_line("precision", rank.precision());
  text += tensor_core_line(rank);
  text += model_lines(job, workload.source, workload.model->parameters);
  text += attention_line(workload.source.architecture, job,
                         rank.gpu() != nullptr ? rank.gpu()->compute_capability : 0,
                         DataSize::of(job, workload.corpus));
  text += layout_line(workload);
  if (const std::string loss = workload.task->describe_loss(); !loss.empty())
    text += plan_line("loss", loss);
  text += data_lines(workload.corpus);
  if (job.data.rules != kNewestDataRules)
    text += plan_line(
        "data rules",
        "those of release 0.1.0, which began this run; a new run gets the corrected ones");
  text += global_batch_line(job, plan.global_batch_size, ranks);
  text += plan_line(
      "steps",
      fmt::format("{} ({} per epoch, {} to warm up)", format_count(schedule.steps()),
                  format_count(schedule.steps_per_epoch()), format_count(schedule.warmup_steps())));
  text +=
      plan_line("optimizer", fmt::format("{}, learning rate {:g}, {}", keys.at("optim"),
                                         job.schedule.learning_rate, keys.at("lr_scheduler_type")));
  text += sharding_line(workload.source.architecture, job, ranks);
  text += plan_line("memory", describe_memory(plan, rank, job, workload));
  text += plan_line("same model", rank_invariance_line(plan, rank, job, workload));
  text += plan_line("evaluation", evaluation_line(plan, job));
  text += plan_line("checkpoints", checkpoint_line(plan, job));
  text += plan_line("disk", describe_disk(plan, rank, job, workload));
  if (!plan.output_dir.empty()) text += plan_line("output", plan.output_dir.string());
  if (!plan.resume_from.empty()) {
    text += plan_line("resuming", fmt::format("after step {}, from {}", plan.progress.step,
                                              plan.resume_from.string()));
  }
  return text;
}

}  // namespace lockstep
