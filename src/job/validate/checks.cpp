#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/job/detail/data_keys.h"
#include "lockstep/job/detail/scheduler_options.h"
#include "rules.h"

namespace lockstep {
namespace {

void require(bool condition, std::string_view message) {
  if (!condition) throw InputError("{}", message);
}

void check_columns(const Job& job, Command command) {
  const TextSettings& text = job.text;
  const bool answers_otherwise = command == Command::kGenerate || task_name(job) == "dpo";
  require(job.chat.messages_column.empty() ||
              (text.text_column.empty() && text.response_column.empty()),
          "set only one of messages_column, text_column and prompt_column with response_column");
  require(text.prompt_column.empty() == text.response_column.empty() || answers_otherwise,
          "prompt_column and response_column go together; set both, or text_column alone");
  if (!text.response_column.empty() && !text.prompt_column.empty()) {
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
            "loss and num_labels disagree: cross_entropy needs num_labels 2 or more, the others 1");
  }
  require(!pairs.pos_weight || (!classes && pairs.loss.value_or(PairLoss::kBce) == PairLoss::kBce),
          "pos_weight is for `loss: bce`, with one label");
  require(pairs.num_negatives == PairSettings().num_negatives ||
              pairs.loss.value_or(PairLoss::kMultipleNegatives) == PairLoss::kMultipleNegatives,
          "num_negatives is for `loss: multiple_negatives`");
  require(!classes || pairs.label_range == PairSettings().label_range,
          "label_range is for scores, but num_labels asks for classes; remove one of them");
}

void check_sources(const Job& job) {
  const DataSettings& data = job.data;
  const DatasetSettings& dataset = data.dataset;
  if (dataset.dataset_name.empty()) {
    const std::string_view key =
        first_changed(job, {"dataset_config_name", "dataset_revision", "dataset_train_split",
                            "dataset_validation_split", "dataset_test_split"});
    if (!key.empty()) throw InputError("{} needs dataset_name", key);
  }
  require(dataset.dataset_name.empty() || data.train_file.empty(),
          "set either dataset_name or train_file, not both");
  if (!data.train_weights.empty() && data.train_weights.size() != data.train_file.size()) {
    throw InputError(
        "train_weights has {} number(s), but train_file has {} entries; give one for each, and "
        "quote a glob so that it stays one entry",
        data.train_weights.size(), data.train_file.size());
  }
}

void check_contradictions(const Job& job, Command command) {
  require(!job.hardware.bf16 || !job.hardware.fp16, "set either bf16 or fp16, not both");
  static_cast<void>(SchedulerOptions(job.schedule));
  require(!job.generation.do_sample || job.generation.temperature > 0,
          "do_sample needs a temperature above 0");
  const BatchSettings& batch = job.batch;
  require(batch.per_device_train_batch_size <= INT32_MAX / batch.gradient_accumulation_steps &&
              batch.global_batch_size <= INT32_MAX && batch.per_device_eval_batch_size <= INT32_MAX,
          "a batch holds over two billion examples; lower the batch sizes or "
          "gradient_accumulation_steps");
  require(job.hardware.shard_model != true || job.optimizer.shard_optimizer,
          "shard_model shards the optimizer state too; remove `shard_optimizer: false`");
  require(!job.preferences.loss || task_name(job) == "dpo" || command == Command::kGenerate,
          "the losses sigmoid, hinge and ipo are for `task: dpo`");
  require(!job.pairs.loss || task_name(job) != "dpo", "loss: DPO's are sigmoid, hinge and ipo");
  check_columns(job, command);
  check_sources(job);
  check_labels(job.pairs);
}

void check_evaluation(const Job& job) {
  const EvaluationSettings& evaluation = job.evaluation;
  if (evaluation.eval_strategy == Strategy::kNo) {
    require(!evaluation.early_stopping_patience,
            "early_stopping_patience needs evaluation; set eval_strategy to epoch or steps");
    require(!follows_metric(job.schedule.lr_scheduler_type),
            "this lr_scheduler_type needs evaluation; set eval_strategy to epoch or steps");
    require(job.output.save_strategy != Strategy::kBest || evaluation.do_eval,
            "save_strategy best needs evaluation; set eval_strategy to epoch or steps");
    require(!evaluation.eval_on_start,
            "eval_on_start needs evaluation; set eval_strategy to epoch or steps");
  } else {
    require(may_have_validation_data(job.data) || job.data.validation_split_percentage != 0,
            "eval_strategy needs a validation_file, or a validation_split_percentage above 0");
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
  const auto holds = [&](const char* name) {
    std::error_code no_folder;
    return std::filesystem::exists(std::filesystem::path(job.model.model_name_or_path) / name,
                                   no_folder);
  };
  const bool merged = holds("model.safetensors") || holds("model.safetensors.index.json");
  if (holds("adapter_config.json") || (holds("adapter/adapter_config.json") && !merged)) return;
  const std::string_view key =
      first_changed(job, {"lora_alpha", "lora_dropout", "lora_target_modules", "frozen_dtype",
                          "load_in_4bit", "merge_lora"});
  if (!key.empty()) throw InputError("{} is for LoRA; set lora_rank or remove the key", key);
}

void check_training(const Job& job, TaskList tasks) {
  check_training_model(job.model);
  check_lora(job);
  require(has_training_data(job.data),
          "no training data is given; set train_file or dataset_name, or use `train eval` to "
          "evaluate only");
  require(!job.output.output_dir.empty() || job.output.dry_run,
          "set output_dir, the folder for the trained model");
  check_task_keys(job, tasks);
  check_evaluation(job);
  check_task_metric(job, tasks);
}

}  // namespace

std::string_view first_changed(const Job& job, const std::vector<std::string_view>& keys) {
  const auto values = all_keys(job);
  const auto defaults = all_keys(Job());
  for (const std::string_view key : keys) {
    if (values.at(std::string(key)) != defaults.at(std::string(key))) return key;
  }
  return {};
}

void check_job(const Invocation& invocation, TaskList tasks) {
  const Job& job = invocation.job;
  const bool has_model = !job.model.model_name_or_path.empty();
  check_contradictions(job, invocation.command);
  switch (invocation.command) {
    case Command::kTrain:
      check_training(job, tasks);
      break;
    case Command::kPreview:
      require(has_training_data(job.data), "`train preview` needs train_file or dataset_name");
      [[fallthrough]];
    case Command::kPlan:
      check_training_model(job.model);
      check_lora(job);
      check_task_keys(job, tasks);
      break;
    case Command::kEval:
      require(has_model, "`train eval` needs model_name_or_path");
      require(!job.data.validation_file.empty() || !job.data.test_file.empty() ||
                  has_training_data(job.data),
              "`train eval` needs validation_file or test_file, or a train_file to split");
      if (invocation.given.contains("task")) check_task_keys(job, tasks);
      break;
    case Command::kScore:
      require(has_model, "`train score` needs model_name_or_path");
      require(!job.input_file.empty(), "`train score` needs input_file");
      require(job.generation.top_k == 0 || !job.pairs.group_column.empty(),
              "top_k needs group_column, the column that tells the queries apart");
      check_task_command(job, tasks, Command::kScore);
      break;
    case Command::kGenerate:
      require(has_model, "`train generate` needs model_name_or_path");
      require(job.input_file.empty() || job.generation.prompt.empty(),
              "`train generate` takes either prompt or input_file, not both");
      check_task_command(job, tasks, Command::kGenerate);
      break;
    case Command::kTokenize:
      require(has_model || !job.model.tokenizer_name.empty(),
              "`train tokenize` needs model_name_or_path or tokenizer_name");
      require(!job.input_file.empty(), "`train tokenize` needs input_file");
      break;
    case Command::kCompare:
    case Command::kDoctor:
    case Command::kHelp:
    case Command::kVersion:
      break;
  }
}

}  // namespace lockstep
