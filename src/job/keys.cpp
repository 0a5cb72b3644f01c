#include "keys.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace lockstep {
namespace {

using namespace fields;
using enum Content;
using enum Effect;

bool is_steps_or_share(double x) { return x < 1 || x == std::floor(x); }

constexpr Limit kAny{"", [](double) { return true; }};
constexpr Limit kPositive{" above 0", [](double x) { return x > 0; }};
constexpr Limit kNotNegative{", 0 or more", [](double x) { return x >= 0; }};
constexpr Limit kTwoOrMore{", 2 or more", [](double x) { return x >= 2; }};
constexpr Limit kBelowOne{" from 0 to below 1", [](double x) { return x >= 0 && x < 1; }};
constexpr Limit kShare{" from 0 to 1", [](double x) { return x >= 0 && x <= 1; }};
constexpr Limit kProbability{" above 0, at most 1", [](double x) { return x > 0 && x <= 1; }};
constexpr Limit kPercent{" from 0 to below 100", [](double x) { return x >= 0 && x < 100; }};
constexpr Limit kAnySteps{" of steps, or a share below 1", is_steps_or_share};
constexpr Limit kSteps{" of steps, or a share between 0 and 1",
                       [](double x) { return x > 0 && is_steps_or_share(x); }};
constexpr Limit kStepsOrZero{" of steps, or a share from 0 to below 1",
                             [](double x) { return x >= 0 && is_steps_or_share(x); }};

// YAML 1.1 tools rewrite `no` as `false`.
Field strategy(Strategy& member) {
  return choice<Strategy>(member, {{"no", "false"}, {"steps"}, {"epoch"}});
}

// clang-format off

std::vector<Key> model_keys(TaskKind& task, ModelSettings& s) {
  return {
    {"task", choice<TaskKind>(task, {{"causal_lm"}, {"cross_encoder"}}), kResult,
     "Train a language model, or a model that scores pairs of texts."},
    {"model_name_or_path", text(s.model_name_or_path, kPath), kResult,
     "The pretrained model: a folder or a Hugging Face Hub name."},
    {"model_revision", text(s.model_revision), kResult,
     "The branch, tag or commit of a Hub model."},
    {"config_name", text(s.config_name, kPath), kResult,
     "From scratch: the folder, JSON file or Hub name whose config gives the model's shape."},
    {"model_type", text(s.model_type), kResult,
     "From scratch: a model family, such as `gpt2`, in its default shape."},
    {"config_overrides", text(s.config_overrides), kResult,
     "From scratch: changes to the config, such as `n_layer=2,n_embd=64`."},
    {"tokenizer_name", text(s.tokenizer_name, kPath), kResult,
     "A folder or Hub name with the tokenizer, or the built-in `bytes`.", "the model's"},
    {"dropout", number(s.dropout, kBelowOne), kResult,
     "Replaces every dropout rate in the model's config.", "the config's rates"},
    {"bos_token", text(s.bos_token, kToken), kResult,
     "Starts each record. A new token is added to the tokenizer, embeddings and config.",
     "the tokenizer's"},
    {"eos_token", text(s.eos_token, kToken), kResult,
     "Ends each record. Added when new.", "the tokenizer's"},
    {"pad_token", text(s.pad_token, kToken), kResult,
     "Saved for other tools; training uses no padding. Added when new.", "the tokenizer's"},
    {"additional_special_tokens", list(s.additional_special_tokens, kToken), kResult,
     "More tokens that are never split. Added when new."},
  };
}

std::vector<Key> lora_keys(LoraSettings& s) {
  return {
    {"lora_rank", whole(s.lora_rank, kNotNegative), kResult,
     "Freeze the model and train adapters of this rank. 0 trains all weights.", "", {"lora_r"}},
    {"lora_alpha", number(s.lora_alpha, kPositive), kResult,
     "An adapter's output is scaled by this over `lora_rank`."},
    {"lora_dropout", number(s.lora_dropout, kBelowOne), kResult,
     "The dropout rate on an adapter's input."},
    {"lora_target_modules", list(s.lora_target_modules), kResult,
     "The ends of the names of the layers to adapt, such as `q_proj`, or `all-linear`.",
     "PEFT's for the family"},
    {"frozen_dtype", choice<FrozenDtype>(s.frozen_dtype, {{"float32", "fp32"}, {"bfloat16", "bf16"},
                                                          {"float16", "fp16"}}),
     kResult, "How the frozen matrices are held. The 16-bit types halve their memory.",
     "`float16` with `fp16`; `bfloat16` with `bf16` and weights that are stored so; else `float32`"},
  };
}

std::vector<Key> data_keys(DataSettings& s) {
  return {
    {"train_file", list(s.train_file, kPath), kResult,
     "Training data: `.txt`, `.csv`, `.tsv`, `.jsonl` or `.json`, each also as `.gz`."},
    {"validation_file", list(s.validation_file, kPath), kResult,
     "Data for evaluation and for choosing the best model.", "a split of the training data"},
    {"test_file", list(s.test_file, kPath), kFree,
     "Data on which the saved model is scored at the end."},
    {"encoding", text(s.encoding), kResult,
     "The data files' character encoding, such as `latin-1`.", "detected"},
    {"column_names", list(s.column_names), kResult,
     "Names for the columns of a table that has no header."},
    {"validation_split_percentage", number(s.validation_split_percentage, kPercent), kResult,
     "The part held out when there is no `validation_file`. 0 turns evaluation off.",
     "5, but at most 5,000 examples"},
    {"shuffle_split", toggle(s.shuffle_split), kResult,
     "Hold out random rows; `false` holds out the last ones."},
    {"max_train_samples", whole(s.max_train_samples, kPositive), kResult,
     "Train on at most this many examples.", "all"},
    {"max_eval_samples", whole(s.max_eval_samples, kPositive), kResult,
     "Evaluate on at most this many examples.", "all"},
    {"shuffle", toggle(s.shuffle), kResult,
     "Take the examples in a new order in each epoch; `false` keeps the file's order."},
    {"cache_dir", path(s.cache_dir), kFree,
     "Where tokenized data is kept for later runs.", "`lockstep` under the XDG cache folder"},
  };
}

std::vector<Key> text_keys(TextSettings& s) {
  return {
    {"text_column", text(s.text_column), kResult,
     "The column with the text.", "`text`, or the only column"},
    {"line_by_line", toggle(s.line_by_line), kResult,
     "Make each line of a `.txt` file an example, instead of cutting the file into blocks."},
    {"block_size", whole(s.block_size, kTwoOrMore), kResult,
     "Tokens per block. Setting it joins records into one stream.",
     "for `.txt`, 1024 or the model's limit, whichever is less"},
    {"max_length", whole(s.max_length, kTwoOrMore), kResult,
     "Records and pairs are cut to this many tokens.", "the model's limit", {"max_seq_length"}},
    {"prompt_column", text(s.prompt_column), kResult,
     "The column with the prompt, which adds nothing to the loss."},
    {"response_column", text(s.response_column), kResult,
     "The column with the response to learn."},
  };
}

std::vector<Key> pair_keys(PairSettings& s) {
  return {
    {"pair_columns", list(s.pair_columns), kResult, "The two columns with the texts."},
    {"label_column", text(s.label_column), kResult, "The column with the score or class."},
    {"label_range", interval(s.label_range), kResult,
     "The lowest and highest score, which are mapped onto 0 and 1."},
    {"num_labels", whole(s.num_labels, kPositive), kResult,
     "1 for a score, else the number of classes.", "an existing cross-encoder's, else 1"},
    {"loss", choice<PairLoss>(s.loss, {{"bce"}, {"mse"}, {"cross_entropy"}}), kResult,
     "The loss on a pair.", "`bce` for one label, else `cross_entropy`"},
    {"group_column", text(s.group_column), kResult,
     "The column with the query, for ranking metrics. A split never parts a group."},
  };
}

std::vector<Key> batch_keys(BatchSettings& s) {
  return {
    {"per_device_train_batch_size", whole(s.per_device_train_batch_size, kPositive), kFree,
     "Examples per rank in one forward pass.", "", {"per_gpu_train_batch_size"}},
    {"gradient_accumulation_steps", whole(s.gradient_accumulation_steps, kPositive), kFree,
     "Forward passes per optimizer step."},
    {"global_batch_size", whole(s.global_batch_size, kPositive), kFree,
     "Examples per optimizer step, at any rank count. The per-device size then only caps a pass.",
     "the two keys above times the ranks; on resume, the checkpoint's"},
    {"per_device_eval_batch_size", whole(s.per_device_eval_batch_size, kPositive), kFree,
     "Examples per rank in one pass of evaluation or scoring.", "", {"per_gpu_eval_batch_size"}},
  };
}

std::vector<Key> schedule_keys(ScheduleSettings& s) {
  return {
    {"num_train_epochs", number(s.num_train_epochs, kPositive), kResult,
     "Passes over the training data; may be fractional."},
    {"max_steps", whole(s.max_steps, kAny), kResult,
     "Train for this many steps, whatever the epochs. 0 or less leaves it unset."},
    {"learning_rate", number(s.learning_rate, kNotNegative), kResult, "The peak learning rate."},
    {"lr_scheduler_type", choice<Scheduler>(s.lr_scheduler_type,
                              {{"linear"}, {"cosine"}, {"constant"}, {"constant_with_warmup"}}),
     kResult, "How the learning rate changes over the run."},
    {"warmup_steps", number(s.warmup_steps, kStepsOrZero), kResult,
     "Steps over which the learning rate rises from 0."},
    {"warmup_ratio", number(s.warmup_ratio, kShare), kResult,
     "The warm-up as a share of all steps."},
    {"seed", whole(s.seed), kResult,
     "Decides new weights, the split, the order of examples, dropout and sampling."},
  };
}

std::vector<Key> optimizer_keys(OptimizerSettings& s) {
  return {
    {"optim", choice<OptimizerKind>(s.optim, {
       {"adamw_torch", "adamw", "adamw_torch_fused", "adamw_hf", "adamw_apex_fused",
        "paged_adamw_32bit"},
       {"adafactor"},
       {"adamw_8bit", "adamw_bnb_8bit", "adamw_torch_8bit", "paged_adamw_8bit"}}),
     kResult, "The optimizer. Trainer's other names for these, such as `adamw_bnb_8bit`, work too."},
    {"weight_decay", number(s.weight_decay, kNotNegative), kResult,
     "Decoupled decay of all weights but biases and norms."},
    {"adam_beta1", number(s.adam_beta1, kBelowOne), kResult, "Decay of Adam's first moment."},
    {"adam_beta2", number(s.adam_beta2, kBelowOne), kResult, "Decay of Adam's second moment."},
    {"adam_epsilon", number(s.adam_epsilon, kPositive), kResult, "Added to Adam's divisor."},
    {"max_grad_norm", number(s.max_grad_norm, kNotNegative), kResult,
     "Gradients are clipped to this norm. 0 turns clipping off."},
    {"shard_optimizer", toggle(s.shard_optimizer), kFree,
     "Each rank keeps and updates only its part of the optimizer's state."},
  };
}

std::vector<Key> hardware_keys(HardwareSettings& s) {
  return {
    {"devices", devices(s.devices), kFree,
     "Where to run. Indices count as `nvidia-smi` does, within `CUDA_VISIBLE_DEVICES`."},
    {"threads", whole(s.threads, kPositive), kFree,
     "CPU threads per rank.", "the node's cores shared among its ranks"},
    {"bf16", toggle_or_auto(s.bf16, s.bf16_auto), kResult,
     "Compute in bfloat16 over fp32 weights. `auto`: where every rank's GPU has it and `fp16` is not "
     "set; a resumed run keeps its precision."},
    {"fp16", toggle(s.fp16), kResult, "Compute in float16 over fp32 weights, with loss scaling."},
    {"tf32", toggle(s.tf32), kResult, "Use TF32 for fp32 matrix products on GPUs that have it."},
    {"gradient_checkpointing", toggle(s.gradient_checkpointing), kFree,
     "Save memory by computing activations again in the backward pass."},
    {"ddp_timeout", number(s.ddp_timeout, kPositive), kFree,
     "Seconds without progress on some rank before the job is ended."},
    {"reference_ops", toggle(s.reference_ops), kFree,
     "Use the plain, slower twin of every fast operation."},
    {"strict_ops", toggle(s.strict_ops), kFree,
     "End the job if a fast operation fails its start-up check, instead of using its plain twin."},
  };
}

std::vector<Key> evaluation_keys(EvaluationSettings& s) {
  return {
    {"eval_strategy", strategy(s.eval_strategy), kResult,
     "When to evaluate. Unless it is `no`, a run also ends with an evaluation.", "",
     {"evaluation_strategy"}},
    {"eval_steps", number(s.eval_steps, kSteps), kResult,
     "Steps between evaluations. Implies `eval_strategy: steps`.", "`logging_steps`"},
    {"eval_on_start", toggle(s.eval_on_start), kResult, "Evaluate before the first step too."},
    {"eval_on_all_ranks", toggle(s.eval_on_all_ranks), kFree,
     "Share evaluation among the ranks instead of leaving it to rank 0."},
    {"metric_for_best_model", metric(s.metric_for_best_model), kResult,
     "Chooses the best model. An `eval_` prefix is allowed.",
     "`loss`; `spearman` for one-label pairs"},
    {"greater_is_better", toggle(s.greater_is_better), kResult,
     "Whether a higher value of that metric is better.", "true but for loss and perplexity"},
    {"load_best_model_at_end", toggle(s.load_best_model_at_end), kResult,
     "Leave the best model in `output_dir`; `false` leaves the last."},
    {"early_stopping_patience", whole(s.early_stopping_patience, kPositive), kResult,
     "Stop after this many evaluations in a row without a new best."},
    {"sample_prompts", list(s.sample_prompts, kProse), kFree,
     "Prompts to continue at each evaluation."},
    {"max_train_score_samples", whole(s.max_train_score_samples, kNotNegative), kFree,
     "How many training pairs the saved cross-encoder is scored on."},
  };
}

std::vector<Key> output_keys(OutputSettings& s) {
  return {
    {"output_dir", text(s.output_dir, kPath), kFree,
     "The folder for the model, checkpoints and logs. `{model}` and `{time}` are filled in."},
    {"overwrite_output_dir", toggle(s.overwrite_output_dir), kOneRun,
     "Replace a finished run or another job's. An unfinished run of this job still resumes."},
    {"save_strategy", strategy(s.save_strategy), kFree,
     "When to write checkpoints. A run always ends with a saved model."},
    {"save_steps", number(s.save_steps, kAnySteps), kFree,
     "Steps between checkpoints. Implies `save_strategy: steps`; 0 or less ends step saves only.",
     "500"},
    {"save_minutes", number(s.save_minutes, kNotNegative), kFree,
     "Also write a checkpoint this many minutes after the last. 0 turns that off."},
    {"save_in_background", toggle(s.save_in_background), kFree,
     "Write checkpoints while training goes on.", "where memory allows"},
    {"save_total_limit", whole(s.save_total_limit, kNotNegative), kFree,
     "Checkpoints to keep; the best and the newest always stay. 0 keeps all."},
    {"resume_from_checkpoint", resume(s), kOneRun,
     "The checkpoint to go on from; `false` starts over.", "the newest whole one in `output_dir`"},
    {"max_minutes", number(s.max_minutes, kPositive), kFree,
     "After this long, write a checkpoint and exit with code 75."},
    {"logging_steps", number(s.logging_steps, kSteps), kFree,
     "Steps between progress lines. The first step is always logged."},
    {"report_to", reporters(s.report_to_tensorboard), kFree,
     "Whether to write TensorBoard events."},
    {"logging_dir", path(s.logging_dir), kFree,
     "The folder for TensorBoard events.", "`runs` in `output_dir`"},
    {"profile", toggle(s.profile), kFree,
     "With each progress line, show where a step's time goes."},
    {"dry_run", toggle(s.dry_run), kOneRun, "Check everything, print the plan and write nothing."},
  };
}

std::vector<Key> inference_keys(std::filesystem::path& input_file, GenerationSettings& s) {
  return {
    {"input_file", path(input_file), kFree, "What `train score` and `train tokenize` read."},
    {"prompt", text(s.prompt, kProse), kFree, "The text that `train generate` continues."},
    {"max_new_tokens", whole(s.max_new_tokens, kPositive), kFree,
     "The most tokens to add to `prompt` or to each of `sample_prompts`."},
    {"do_sample", toggle(s.do_sample), kFree,
     "Draw tokens instead of taking the likeliest. Each of the next three keys implies it."},
    {"temperature", number(s.temperature, kNotNegative), kFree,
     "Divides the logits before drawing. 0 takes the likeliest token."},
    {"top_k", whole(s.top_k, kNotNegative), kFree,
     "Draw among this many of the likeliest tokens. 0 keeps all."},
    {"top_p", number(s.top_p, kProbability), kFree,
     "Draw among the likeliest tokens that together have this probability."},
  };
}

// clang-format on

}  // namespace

std::vector<KeyGroup> key_groups(Job& job) {
  return {
      {"Model", model_keys(job.task, job.model)},
      {"LoRA", lora_keys(job.lora)},
      {"Data", data_keys(job.data)},
      {"Text", text_keys(job.text)},
      {"Pairs", pair_keys(job.pairs)},
      {"Batch", batch_keys(job.batch)},
      {"Schedule", schedule_keys(job.schedule)},
      {"Optimizer", optimizer_keys(job.optimizer)},
      {"Hardware", hardware_keys(job.hardware)},
      {"Evaluation", evaluation_keys(job.evaluation)},
      {"Output", output_keys(job.output)},
      {"Scoring and generation", inference_keys(job.input_file, job.generation)},
  };
}

std::vector<Key> key_list(Job& job) {
  std::vector<Key> keys;
  for (KeyGroup& group : key_groups(job)) std::ranges::move(group.keys, std::back_inserter(keys));
  return keys;
}

const Key* find_key(std::span<const Key> keys, std::string_view name) {
  const auto found = std::ranges::find_if(keys, [name](const Key& key) {
    return key.name == name || std::ranges::find(key.aliases, name) != key.aliases.end();
  });
  return found == keys.end() ? nullptr : &*found;
}

}  // namespace lockstep
