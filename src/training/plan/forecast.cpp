#include "lockstep/training/detail/forecast.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attention_cost.h"
#include "lockstep/base/error.h"
#include "lockstep/base/rounding.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/data/detail/named_dataset.h"
#include "lockstep/models/detail/adapter.h"
#include "lockstep/models/detail/outline.h"
#include "lockstep/models/lora.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/earlier_run.h"
#include "lockstep/training/detail/memory_advice.h"
#include "plan_text.h"
#include "resources.h"
#include "step_time.h"

namespace lockstep {
namespace {

/// The sizes of the data, and how they were found.
struct Survey {
  DataSize size;
  /// False if nothing tells how much data there is.
  bool counted = true;
  std::string description;
};

/// Tokenizes data that is small. Of other data, every example counts as one of full length.
Survey survey_data(Rank& rank, const Job& job, Workload& workload, bool has_tokenizer) {
  constexpr std::int64_t kBytesPerToken = 4;
  const std::optional<std::int64_t> bytes = data::training_bytes(job.data);
  if (bytes && *bytes <= data::kMostBytesPlanned && has_tokenizer) {
    load_data(workload, rank, job);
    const DataSize size = DataSize::of(job, workload.corpus);
    return {
        size, true,
        fmt::format("{}, {}, the longest {}", format_count(size.examples, "example"),
                    format_count(size.train.tokens, "token"), format_count(size.train.longest))};
  }
  const bool given = job.text.block_size || job.text.max_length;
  const std::int64_t length =
      std::min(workload.task->corpus_options().model_limit, assumed_length(job));
  const std::int64_t examples =
      std::min(job.data.max_train_samples.value_or(INT32_MAX),
               bytes ? divide_up(*bytes + 1, kBytesPerToken * length) : INT32_MAX);
  const DatasetTotals totals{examples * length, length};
  return {{examples, totals, std::vector(job.evaluation.evaluates() ? 1 : 0, totals)},
          bytes.has_value(),
          fmt::format("not read; taken as examples of {}{}{}", format_count(length, "token"),
                      given ? "" : " (set block_size or max_length)",
                      bytes ? fmt::format(", {} by the files' size", format_count(examples)) : "")};
}

/// What the plan is for.
struct PlannedDevices {
  GpuRequest gpus;
  Devices devices;

  [[nodiscard]] bool has_bf16() const { return devices.compute_capability >= kAmpere; }
};

PlannedDevices choose_planned_devices(const Rank& rank, const Job& job,
                                      const Inventory& inventory) {
  const auto of = [](const GpuRequest& gpus, int compute_capability) {
    return PlannedDevices{gpus,
                          Devices::of_gpus(gpus.count, gpus.memory_bytes, compute_capability)};
  };
  if (const std::optional<GpuRequest> asked = parse_gpu_request(job.plan.gpus))
    return of(*asked, asked->model != nullptr ? asked->model->compute_capability : kAmpere);

  const std::vector<Gpu> visible = visible_gpus(inventory, rank.environment());
  const std::vector<std::string>& listed = job.hardware.devices;
  const auto is = [&](const char* word) { return listed == std::vector<std::string>{word}; };
  if (visible.empty() || is("cpu")) {
    const Devices devices = Devices::of(rank);
    return {{devices.ranks, "CPU", devices.room}, devices};
  }
  const Gpu smallest = std::ranges::min(visible, {}, &Gpu::memory_bytes);
  const auto count = static_cast<int>(is("auto") || is("cuda") ? visible.size() : listed.size());
  const std::span models = gpu_models();
  const auto known = std::ranges::find(models, smallest.name, &GpuModel::product);
  const GpuModel* model = known != models.end() ? &*known : nullptr;
  return of({count, model != nullptr ? std::string(model->name) : smallest.name,
             smallest.memory_bytes, model},
            smallest.compute_capability);
}

struct Forecast : PlannedDevices {
  Job fitted;
  std::int64_t global_batch_size = 0;
  MemoryNeed need;
  std::optional<std::int64_t> steps;
  std::optional<double> step_seconds;

  [[nodiscard]] bool fits() const { return need.peak() <= devices.room; }
  [[nodiscard]] std::optional<double> seconds() const {
    if (!steps || !step_seconds) return std::nullopt;
    return static_cast<double>(*steps) * *step_seconds;
  }
};

Forecast make_forecast(const Architecture& model, const Job& job, const Survey& survey,
                       const PlannedDevices& planned) {
  const DataSize& data = survey.size;
  const auto& [gpus, devices] = planned;
  Forecast result{planned, fit_job(model, job, data, devices), global_batch_size(job, gpus.count)};
  Job& fitted = result.fitted;
  fitted.batch.per_device_eval_batch_size = fit_eval_batch_size(model, fitted, data, devices);
  result.need = memory_need(model, fitted, data, devices, result.global_batch_size);
  if (survey.counted || job.schedule.max_steps)
    result.steps =
        Schedule(job.schedule, divide_up(data.examples, result.global_batch_size)).steps();
  result.step_seconds = estimate_step_seconds(model, fitted, data, gpus, result.global_batch_size);
  return result;
}

using Json = nlohmann::ordered_json;

/// With these keys added, the job is the fitted one.
Json changed_settings(const Forecast& forecast, const Job& given) {
  const Job& job = forecast.fitted;
  Json settings = Json::object();
  const auto note = [&](const char* key, auto now, auto before) {
    if (now != before) settings[key] = now;
  };
  note("per_device_train_batch_size", job.batch.per_device_train_batch_size,
       given.batch.per_device_train_batch_size);
  if (!settings.empty()) settings["global_batch_size"] = forecast.global_batch_size;
  note("per_device_eval_batch_size", job.batch.per_device_eval_batch_size,
       given.batch.per_device_eval_batch_size);
  note("gradient_checkpointing", job.hardware.gradient_checkpointing,
       given.hardware.gradient_checkpointing);
  note("shard_model", job.hardware.shard_model == true, given.hardware.shard_model == true);
  return settings;
}

std::string as_json(const Forecast& forecast, const Job& given) {
  const auto mb = [](std::int64_t bytes) { return divide_up(bytes, 1 << 20); };
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  const MemoryEstimate& parts = forecast.need.training;
  return Json{{"fits", forecast.fits()},
              {"gpus", fmt::format("{}x{}", forecast.gpus.count, forecast.gpus.name)},
              {"memory_mb", mb(forecast.need.peak())},
              {"available_mb", mb(forecast.devices.room)},
              {"memory_parts_mb",
               {{"weights", mb(parts.weights)},
                {"gradients", mb(parts.gradients)},
                {"optimizer", mb(parts.optimizer)},
                {"buffers", mb(parts.buffers)},
                {"activations", mb(parts.activations)},
                {"evaluation", mb(forecast.need.evaluation)}}},
              {"settings", changed_settings(forecast, given)},
              {"steps", or_null(forecast.steps)},
              {"seconds_per_step", or_null(forecast.step_seconds)},
              {"seconds", or_null(forecast.seconds())}}
      .dump();
}

std::string verdict(const Forecast& forecast, const Job& given, const Architecture& model) {
  const std::string changes = describe_changes(given, forecast.fitted);
  if (forecast.fits()) {
    return changes.empty()
               ? "yes, as it is"
               : fmt::format("yes, with {}, which auto_find_batch_size will set", changes);
  }
  const HardwareSettings& hardware = given.hardware;
  const MemoryFacts facts{.ranks = forecast.gpus.count,
                          .could_use_bf16 = forecast.has_bf16() && !hardware.bf16 && !hardware.fp16,
                          .frozen_in_fp32 = model.lora && model.lora->frozen_dtype == at::kFloat};
  const bool for_state = forecast.need.state() > forecast.devices.room;
  return fmt::format(
      "no{}. {}", changes.empty() ? "" : ", not even with " + changes,
      memory_advice(for_state ? MemoryUse::kModel : MemoryUse::kStep, forecast.fitted, facts));
}

std::string describe_room(const Forecast& forecast) {
  const std::string room = format_bytes(forecast.devices.room);
  if (forecast.devices.on_cpu) return room + " is free. To plan for GPUs, pass --gpus";
  return fmt::format("{} of its {} are left for that by CUDA, NCCL and fragmentation", room,
                     format_bytes(forecast.gpus.memory_bytes));
}

std::string describe_time(const Forecast& forecast) {
  if (!forecast.step_seconds) return "no estimate; name the GPU's model, as in 8xH100";
  const std::optional<double> seconds = forecast.seconds();
  return fmt::format(
      "an estimate, not a measurement: {:.2g} s a step{}, at {:.0f}% of the peak FLOP/s and "
      "without evaluating or saving",
      *forecast.step_seconds,
      seconds ? fmt::format(" and {} for {}", format_duration(*seconds),
                            format_count(*forecast.steps, "step"))
              : "",
      100 * kAssumedUtilization);
}

void resolve_precision(Job& job, Rank& rank, const PlannedDevices& planned) {
  HardwareSettings& hardware = job.hardware;
  if (hardware.bf16 && !planned.has_bf16() && !planned.devices.on_cpu) {
    throw InputError("bf16: the {} has no bf16; use `fp16: true` or `bf16: auto`",
                     planned.gpus.name);
  }
  rank.set_bf16(hardware.bf16 || (planned.has_bf16() && !hardware.fp16));
  choose_precision(rank, job);
}

}  // namespace

std::string forecast(Rank& rank, Job job, const Inventory& inventory) {
  const PlannedDevices planned = choose_planned_devices(rank, job, inventory);
  const GpuRequest& gpus = planned.gpus;
  job.output.dry_run = true;  // It writes no token store.
  OutlinedSource outlined =
      outline_model_source(job.model, job.data, rank.environment(), rank.world().heartbeat());
  Workload workload{.source = std::move(outlined.source)};
  workload.task = make_task(job, workload.source, Purpose::kTraining);
  adopt_adapter_keys(workload.source, job.lora);
  resolve_precision(job, rank, planned);
  apply_lora(workload.source, job);
  const Survey survey = survey_data(rank, job, workload, outlined.has_tokenizer);
  const Architecture& model = workload.source.architecture;
  const Forecast result = make_forecast(model, job, survey, planned);
  if (job.plan.as_json) return as_json(result, job);

  return fmt::format("Plan for {}x{}", gpus.count, gpus.name) +
         plan_line("fits", verdict(result, job, model)) +
         model_lines(job, workload.source, Model(model).parameters) +
         attention_line(model, result.fitted, result.devices.compute_capability, survey.size) +
         plan_line("training", survey.description) +
         global_batch_line(result.fitted, result.global_batch_size, gpus.count) +
         sharding_line(model, result.fitted, gpus.count) +
         plan_line("memory", fmt::format("about {} per rank: {}", format_bytes(result.need.peak()),
                                         describe_parts(result.need))) +
         plan_line("", describe_room(result)) + plan_line("time", describe_time(result));
}

}  // namespace lockstep
