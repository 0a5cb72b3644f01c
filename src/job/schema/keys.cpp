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
Field strategy(Strategy& member, bool allows_best) {
  std::vector<Spellings> options = {{"no", "false"}, {"steps"}, {"epoch"}};
  if (allows_best) options.push_back({"best"});
  return choice<Strategy>(member, std::move(options));
}

// clang-format off

std::vector<Key> model_keys(Field task_field, ModelSettings& s) {
  return {
    {"task", std::move(task_field), kResult,
     "What to train: a language model, a reranker or scorer of pairs, or a classifier of texts."},
    {"model_name_or_path", text(s.model_name_or_path, kPath), kResult,
     "The pretrained model or a PEFT adapter: a folder or a Hugging Face Hub name."},
    {"model_revision", text(s.model_revision), kResult,
     "The branch, tag or commit of a Hub model."},
    {"config_name", text(s.config_name, kPath), kResult,
     "To train from scratch: the folder, JSON file or Hub name with the model's config."},
    {"model_type", text(s.model_type), kResult,
     "To train from scratch: a model family, such as `gpt2`, with its default config."},
    {"config_overrides", text(s.config_overrides), kResult,
     "To train from scratch: changes to the config, such as `n_layer=2,n_embd=64`."},
    {"tokenizer_name", text(s.tokenizer_name, kPath), kResult,
     "A folder or Hub name with the tokenizer, or the built-in `bytes`.", "the model's"},
    {"dropout", number(s.dropout, kBelowOne), kResult,
     "Replaces every dropout rate in the model's config.", "the config's rates"},
    {"bos_token", text(s.bos_token, kToken), kResult,
     "The token that starts each record. If new, it is added to the tokenizer, embeddings and "
     "config.",
     "the tokenizer's"},
    {"eos_token", text(s.eos_token, kToken), kResult,
     "The token that ends each record. If new, it is added to the vocabulary.", "the tokenizer's"},
    {"pad_token", text(s.pad_token, kToken), kResult,
     "Saved for other tools; training uses no padding. If new, it is added to the vocabulary.",
     "the tokenizer's"},
    {"additional_special_tokens", list(s.additional_special_tokens, kToken), kResult,
     "More special tokens, which are never split. New ones are added to the vocabulary."},
    {"token", secret(s.token), kOneRun,
     "The access token for private and gated models and data sets on the Hub. It is never logged or saved.",
     "`HF_TOKEN`, or the stored token", {"use_auth_token"}},
    {"trust_remote_code", toggle(s.trust_remote_code), kFree,
     "A model's own Python code cannot run here, so `true` refuses a model that has some."},
  };
}

std::vector<Key> lora_keys(LoraSettings& s) {
  return {
    {"lora_rank", whole(s.lora_rank, kNotNegative), kResult,
     "PEFT's `r`: freeze the model and train LoRA adapters of this rank. 0 trains all weights.",
     "", {"lora_r"}},
    {"lora_alpha", number(s.lora_alpha, kPositive), kResult,
     "An adapter's output is scaled by `lora_alpha / lora_rank`."},
    {"lora_dropout", number(s.lora_dropout, kBelowOne), kResult,
     "The dropout rate on an adapter's input. The `dropout` key does not override it."},
    {"lora_target_modules", list(s.lora_target_modules), kResult,
     "Name suffixes of the layers to adapt, such as `q_proj` or `mlp.c_fc`, or `all-linear`. Only "
     "linear layers inside the transformer blocks can be adapted.",
     "as in PEFT: the query and value projections; `c_attn` for GPT-2"},
    {"frozen_dtype", choice<FrozenDtype>(s.frozen_dtype, {{"float32", "fp32"}, {"bfloat16", "bf16"},
                                                          {"float16", "fp16"}}),
     kResult,
     "The dtype of the frozen weight matrices. The 16-bit types halve their memory. Norms and "
     "biases stay in fp32.",
     "`float16` with `fp16`; `bfloat16` with `bf16` if the model is stored in bf16; else "
     "`float32`"},
    {"load_in_4bit", toggle(s.load_in_4bit), kResult,
     "QLoRA: hold the blocks' frozen matrices as NF4 with double quantization. The embeddings and "
     "the head keep `frozen_dtype`."},
  };
}

std::vector<Key> data_keys(DataSettings& s) {
  return {
    {"train_file", list(s.train_file, kPath), kResult,
     "Training data: `.parquet`, `.arrow`, `.jsonl`, `.json`, `.csv`, `.tsv` or `.txt`, or a folder. "
     "Text formats may be compressed."},
    {"train_weights", weights(s.train_weights), kResult,
     "For each entry of `train_file`, its share of an epoch's examples.", "each example once"},
    {"validation_file", list(s.validation_file, kPath), kResult,
     "Data for evaluation and for choosing the best model.", "a split of the training data"},
    {"test_file", list(s.test_file, kPath), kFree,
     "Data on which the saved model is scored at the end."},
    {"encoding", text(s.encoding), kResult,
     "The data files' character encoding, such as `latin-1`.", "detected"},
    {"column_names", list(s.column_names), kResult,
     "Names for the columns of a table that has no header."},
    {"validation_split_percentage", number(s.validation_split_percentage, kPercent), kResult,
     "The percentage held out when there is no `validation_file`. 0 turns evaluation off.",
     "5, but at most 5,000 examples"},
    {"shuffle_split", toggle(s.shuffle_split), kResult,
     "Hold out random rows; `false` holds out the last ones."},
    {"max_train_samples", whole(s.max_train_samples, kPositive), kResult,
     "Train on at most this many examples.", "all"},
    {"max_eval_samples", whole(s.max_eval_samples, kPositive), kResult,
     "Evaluate on at most this many examples.", "all"},
    {"shuffle", toggle(s.shuffle), kResult,
     "Reshuffle the examples in each epoch; `false` keeps the file's order."},
    {"cache_dir", path(s.cache_dir), kFree,
     "Where tokenized data and downloads are kept. What is in the Hugging Face cache is used too.",
     "`lockstep` under the XDG cache folder for tokens; the Hugging Face cache for downloads"},
  };
}

std::vector<Key> dataset_keys(DatasetSettings& s) {
  return {
    {"dataset_name", text(s.dataset_name, kPath), kResult,
     "In place of `train_file`: a data set's name on the Hugging Face Hub, or its folder."},
    {"dataset_config_name", text(s.dataset_config_name), kResult,
     "Which of the data set's configs to read.", "its default one", {"dataset_config"}},
    {"dataset_revision", text(s.dataset_revision), kFree,
     "The branch, tag or commit of a Hub data set."},
    {"dataset_train_split", text(s.dataset_train_split), kResult, "The split to train on."},
    {"dataset_validation_split", text(s.dataset_validation_split), kResult,
     "The split that takes the place of `validation_file`.", "`validation`, if there is one"},
    {"dataset_test_split", text(s.dataset_test_split), kFree,
     "The split that takes the place of `test_file`."},
  };
}

std::vector<Key> text_keys(TextSettings& s) {
  return {
    {"text_column", text(s.text_column), kResult,
     "The column with the text.",
     "`text`, or the only column; for `text_classification`, also `sentence`, `content` or `review`"},
    {"line_by_line", toggle(s.line_by_line), kResult,
     "Make each line of a `.txt` file an example, instead of splitting the file into blocks."},
    {"block_size", whole(s.block_size, kTwoOrMore), kResult,
     "Tokens per block. If it is set, records are concatenated and packed into blocks.",
     "for `.txt`, the least of 1024, `max_length` and the model's context length"},
    {"max_length", whole(s.max_length, kTwoOrMore), kResult,
     "Records and pairs are truncated to this many tokens.",
     "the model's context length", {"max_seq_length"}},
    {"prompt_column", text(s.prompt_column), kResult,
     "The column with the prompt, which is masked out of the loss, or which `train generate` "
     "continues.",
     "for `train generate`, `prompt` or the only column"},
    {"response_column", text(s.response_column), kResult,
     "The column with the response to learn."},
  };
}

std::vector<Key> chat_keys(ChatSettings& s, std::string& chat_template) {
  return {
    {"messages_column", text(s.messages_column), kResult,
     "The column with a chat's messages.", "`messages`, `conversations` or `conversation`"},
    {"chat_template", text(chat_template, kPath), kResult,
     "A Jinja file, or a folder or Hub name whose template to take. It is saved with the model.",
     "the tokenizer's", {"chat_template_path"}},
    {"chat_template_kwargs", json_object(s.chat_template_kwargs), kResult,
     "Variables for the template, such as `{enable_thinking: false}`."},
    {"assistant_only_loss", toggle(s.assistant_only_loss), kResult,
     "Train a chat's assistant turns as they are served. If false, train its whole text."},
    {"chat", toggle(s.chat), kResult,
     "Put plain prompts and responses through the template, as one turn each.",
     "true for Alpaca's columns if there is a template"},
  };
}

std::vector<Key> preference_keys(PreferenceSettings& s) {
  return {
    {"chosen_column", text(s.chosen_column), kResult, "The column with the better answer.",
     "`chosen`"},
    {"rejected_column", text(s.rejected_column), kResult, "The column with the worse answer.",
     "`rejected`"},
    {"beta", number(s.beta, kPositive), kResult,
     "DPO's beta. A higher one keeps the model closer to the one that it started as."},
  };
}

std::vector<Key> pair_keys(PairSettings& s, PreferenceSettings& preferences) {
  return {
    {"pair_columns", list(s.pair_columns), kResult, 
     "The two columns with the texts: for a ranking, the query and its positives or documents."},
    {"label_column", text(s.label_column), kResult, "The column with the score or class, or a list of scores."},
    {"label_range", interval(s.label_range), kResult,
     "The lowest and highest label, which are rescaled to 0 and 1."},
    {"num_labels", whole(s.num_labels, kPositive), kResult,
     "1 for a score, else the number of classes.", 
     "an existing cross-encoder's, else 1; for `text_classification`, from the data"},
    {"loss", loss(s.loss, preferences.loss), kResult,
     "The loss function. `sigmoid`, `hinge` and `ipo` are for `task: dpo`.",
     "`bce` for one label, `cross_entropy` for several, a ranking's by its layout; `sigmoid` for DPO", {"loss_type"}},
    {"negative_columns", list(s.negative_columns), kResult,
     "The columns that hold a query's negatives, each a text or a list.", "found by name"},
    {"num_negatives", whole(s.num_negatives, kNotNegative), kResult,
     "For `multiple_negatives`: how many documents of the step's other rows each query is also "
     "compared with."},
    {"pos_weight", number(s.pos_weight, kPositive), kResult,
     "For `bce`: the weight of a positive, often the number of negatives for each.", "1"},
    {"group_column", text(s.group_column), kResult,
     "The column that groups pairs by query, for ranking losses and metrics, and for `top_k`. The "
     "validation split keeps each group together."},
  };
}

std::vector<Key> batch_keys(BatchSettings& s) {
  return {
    {"per_device_train_batch_size", whole(s.per_device_train_batch_size, kPositive), kFree,
     "Examples per rank in one forward pass.", "", {"per_gpu_train_batch_size"}},
    {"gradient_accumulation_steps", whole(s.gradient_accumulation_steps, kPositive), kFree,
     "Forward passes per optimizer step."},
    {"global_batch_size", whole(s.global_batch_size, kPositive), kFree,
     "Examples per optimizer step, on any number of ranks. If it is set, "
     "`per_device_train_batch_size` only limits the micro-batch size.",
     "the product of the two keys above and the number of ranks; on resume, the checkpoint's"},
    {"per_device_eval_batch_size", whole(s.per_device_eval_batch_size, kPositive), kFree,
     "Examples per rank in one pass of evaluation or scoring.", "", {"per_gpu_eval_batch_size"}},
    {"auto_find_batch_size", toggle(s.auto_find_batch_size), kFree,
     "If the job would not fit, lower the micro-batch size, then turn on `gradient_checkpointing`, "
     "then `shard_model`, unless the job sets them to `false`. The global batch stays the same."},
  };
}

std::vector<Key> schedule_keys(ScheduleSettings& s) {
  return {
    {"num_train_epochs", number(s.num_train_epochs, kPositive), kResult,
     "Passes over the training data; may be fractional."},
    {"max_steps", whole(s.max_steps, kAny), kResult,
     "Train for this many steps, overriding `num_train_epochs`. 0 or less leaves it unset."},
    {"learning_rate", number(s.learning_rate, kNotNegative), kResult, "The peak learning rate. For `dpo` the default is 1e-6."},
    {"lr_scheduler_type", choice<Scheduler>(s.lr_scheduler_type, {
       {"linear"}, {"cosine"}, {"constant"}, {"constant_with_warmup"}, {"cosine_with_restarts"},
       {"polynomial"}, {"inverse_sqrt"}, {"cosine_with_min_lr"}, {"cosine_warmup_with_min_lr"},
       {"warmup_stable_decay"}, {"reduce_lr_on_plateau"}, {"greedy"}}),
     kResult, "How the learning rate changes over the run."},
    {"lr_scheduler_kwargs", mapping(s.lr_scheduler_kwargs), kResult,
     "The scheduler's options, with transformers' names and defaults."},
    {"warmup_steps", number(s.warmup_steps, kStepsOrZero), kResult,
     "Steps over which the learning rate rises from 0."},
    {"warmup_ratio", number(s.warmup_ratio, kShare), kResult,
     "The length of the warm-up as a fraction of all steps. Above 0, it overrides `warmup_steps`."},
    {"seed", whole(s.seed), kResult,
     "Seeds weight initialization, the validation split, shuffling, dropout and sampling."},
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
     "Decoupled weight decay, applied to all parameters except biases and norm weights."},
    {"adam_beta1", number(s.adam_beta1, kBelowOne), kResult, "Decay of Adam's first moment."},
    {"adam_beta2", number(s.adam_beta2, kBelowOne), kResult, "Decay of Adam's second moment."},
    {"adam_epsilon", number(s.adam_epsilon, kPositive), kResult,
     "The epsilon in Adam's denominator."},
    {"max_grad_norm", number(s.max_grad_norm, kNotNegative), kResult,
     "Gradients are clipped to this norm. 0 turns clipping off."},
    {"shard_optimizer", toggle(s.shard_optimizer), kFree,
     "Shard the optimizer state across ranks, as in ZeRO stage 1, and in half precision the fp32 "
     "master weights too."},
  };
}

std::vector<Key> hardware_keys(HardwareSettings& s) {
  return {
    {"devices", devices(s.devices), kFree,
     "The devices to use. Indices are `nvidia-smi`'s, or positions within `CUDA_VISIBLE_DEVICES` "
     "if that is set."},
    {"threads", whole(s.threads, kPositive), kFree,
     "CPU threads per rank.", "`OMP_NUM_THREADS`, else the node's cores shared among its ranks"},
    {"bf16", toggle_or_auto(s.bf16, s.bf16_auto), kResult,
     "Use bfloat16 mixed precision with fp32 master weights. `auto` enables it if every rank's GPU "
     "supports it and `fp16` is not set; a resumed run keeps its precision."},
    {"fp16", toggle(s.fp16), kResult,
     "Use float16 mixed precision with fp32 master weights and loss scaling."},
    {"tf32", toggle(s.tf32), kResult, "Use TF32 for fp32 matmuls on GPUs that support it."},
    {"gradient_checkpointing", toggle(s.gradient_checkpointing), kFree,
     "Save memory by recomputing activations in the backward pass."},
    {"shard_model", toggle(s.shard_model), kFree,
     "Shard the weights and gradients across ranks too, as in FSDP and ZeRO stage 3.",
     "true if the job does not fit otherwise"},
    {"ddp_timeout", number(s.ddp_timeout, kPositive), kFree,
     "End the job if no rank makes progress, or one stops answering, for this many seconds."},
    {"reference_ops", toggle(s.reference_ops), kFree,
     "Use the slower reference implementation of every optimized op."},
    {"strict_ops", toggle(s.strict_ops), kFree,
     "End the job if an optimized op fails its start-up check, instead of falling back to its "
     "reference implementation."},
  };
}

std::vector<Key> evaluation_keys(EvaluationSettings& s, TaskList tasks) {
  return {
    {"eval_strategy", strategy(s.eval_strategy, /*allows_best=*/false), kResult,
     "When to evaluate. Unless it is `no`, a run also ends with an evaluation.", "",
     {"evaluation_strategy"}},
    {"eval_steps", number(s.eval_steps, kSteps), kResult,
     "Steps between evaluations. Implies `eval_strategy: steps`.", "`logging_steps`"},
    {"do_eval", toggle(s.do_eval), kResult,
     "With `eval_strategy: no`, evaluate once at the end."},
    {"eval_on_start", toggle(s.eval_on_start), kResult, "Evaluate before the first step too."},
    {"eval_on_all_ranks", toggle(s.eval_on_all_ranks), kFree,
     "Distribute evaluation over all ranks instead of running it on rank 0."},
    {"metric_for_best_model", metric(s.metric_for_best_model, tasks), kResult,
     "The metric that selects the best model. An `eval_` prefix is allowed.",
     "`loss`; `spearman` for one-label pairs, `ndcg@10` for a ranking, `accuracy` for "
     "`text_classification`"},
    {"greater_is_better", toggle(s.greater_is_better), kResult,
     "Whether a higher value of that metric is better.", "true, except for loss, perplexity and DPO's `rejected` figures"},
    {"load_best_model_at_end", toggle(s.load_best_model_at_end), kResult,
     "Leave the best model in `output_dir`; `false` leaves the last."},
    {"early_stopping_patience", whole(s.early_stopping_patience, kPositive), kResult,
     "Stop after this many evaluations in a row without a new best."},
    {"sample_prompts", list(s.sample_prompts, kProse), kFree,
     "Prompts to generate sample text from at each evaluation."},
    {"max_train_score_samples", whole(s.max_train_score_samples, kNotNegative), kFree,
     "How many training examples a saved cross-encoder or classifier is scored on."},
    {"score_base_model", toggle(s.score_base_model), kFree,
     "Score a cross-encoder or classifier before training too, to show what tuning gained."},
  };
}

std::vector<Key> output_keys(OutputSettings& s) {
  return {
    {"output_dir", text(s.output_dir, kPath), kFree,
     "The folder for the model, checkpoints and logs. `{model}` and `{time}` are filled in. "
     "`train compare` writes its page there."},
    {"overwrite_output_dir", toggle(s.overwrite_output_dir), kOneRun,
     "Overwrite a finished run, or a different job's run. An unfinished run of this job still "
     "resumes, and a job that asks to resume deletes nothing."},
    {"save_strategy", strategy(s.save_strategy, /*allows_best=*/true), kFree,
     "When to write checkpoints, besides at each new best evaluation and at the end. `no` writes one "
     "only when the job stops early, or before `merge_lora: end` merges. "
     "A run always ends with a saved model."},
    {"save_steps", number(s.save_steps, kAnySteps), kFree,
     "Steps between checkpoints. Implies `save_strategy: steps`. 0 or less disables only the "
     "step-based checkpoints.",
     "500"},
    {"save_minutes", number(s.save_minutes, kNotNegative), kFree,
     "Also write a checkpoint this many minutes after the last. 0 turns that off."},
    {"save_in_background", toggle(s.save_in_background), kFree,
     "Write checkpoints asynchronously while training continues.",
     "true if host memory allows, except with `shard_model`"},
    {"save_total_limit", whole(s.save_total_limit, kNotNegative), kFree,
     "Checkpoints to keep; the best and the newest always stay. 0 keeps all."},
    {"save_only_model", toggle(s.save_only_model), kFree,
     "Only the newest checkpoint keeps its optimizer state, so only it can be resumed."},
    {"save_dtype", choice<SaveDtype>(s.save_dtype, {{"float32", "fp32"}, {"bfloat16", "bf16"},
                                                    {"float16", "fp16"}}),
     kFree, "The dtype of the model in `output_dir`. Checkpoints and adapters stay in fp32."},
    {"max_shard_size", byte_size(s.max_shard_size), kFree,
     "Split the saved weights into files of at most this size, with an index.",
     "one file; `5GB` with `shard_model` or `load_in_4bit`"},
    {"merge_lora", choice<MergeLora>(s.merge_lora, {{"always"}, {"end"}, {"never"}}), kFree,
     "When a merged model is saved beside the adapter: in every checkpoint, only in `output_dir` "
     "when the run ends, or never.",
     "`always`; `end` with `shard_model` or `load_in_4bit`"},
    {"resume_from_checkpoint", resume(s), kOneRun,
     "The checkpoint to resume from; `false` starts over. With `true` or a path, the job may have "
     "more epochs or steps than its run.",
     "the newest valid one in `output_dir`"},
    {"max_minutes", number(s.max_minutes, kPositive), kFree,
     "After this many minutes, write a checkpoint and exit. The same command resumes the job."},
    {"logging_steps", number(s.logging_steps, kSteps), kFree,
     "Steps between progress lines. The first step is always logged."},
    {"report_to", reporters(s), kFree,
     "Where else the metrics go. `all` means `tensorboard`. Trainer's other integrations, such as "
     "`wandb`, are accepted with a note."},
    {"run_name", text(s.run_name, kProse), kFree,
     "The run's name in MLflow, in `train compare` and in the model card.", "the name of `output_dir`"},
    {"logging_dir", path(s.logging_dir), kFree,
     "The folder for TensorBoard events.", "`runs` in `output_dir`"},
    {"profile", toggle(s.profile), kFree,
     "Show a breakdown of the step time with each progress line."},
    {"dry_run", toggle(s.dry_run), kOneRun, "Check everything and print the plan. Only downloads are written."},
  };
}

std::vector<Key> inference_keys(std::filesystem::path& input_file, Words& keep_columns,
                                GenerationSettings& s) {
  return {
    {"input_file", path(input_file), kFree,
     "The input of `train score`, `train generate` and `train tokenize`."},
    {"keep_columns", list(keep_columns), kFree,
     "Columns of `input_file` that `train score` prints with each result."},
    {"prompt", text(s.prompt, kProse), kFree, "The text that `train generate` continues."},
    {"max_new_tokens", whole(s.max_new_tokens, kPositive), kFree,
     "The maximum number of tokens to generate for each prompt."},
    {"do_sample", toggle(s.do_sample), kFree,
     "Sample instead of decoding greedily. Setting `temperature`, `top_k` or `top_p` implies it."},
    {"temperature", number(s.temperature, kNotNegative), kFree,
     "The sampling temperature. 0 means greedy decoding."},
    {"top_k", whole(s.top_k, kNotNegative), kFree,
     "Sample from this many of the most likely tokens. For `train score`, print this many of each "
     "group's best. 0 disables the filter."},
    {"top_p", number(s.top_p, kProbability), kFree,
     "Nucleus sampling: sample from the most likely tokens whose probabilities add up to this."},
  };
}

std::vector<Key> plan_keys(PlanSettings& s) {
  return {
    {"gpus", gpus(s.gpus), kOneRun, "The GPUs that `train plan` plans for.", "this machine's"},
    {"as_json", toggle(s.as_json), kOneRun, "Make `train plan`, `train preview` and `train compare` print JSON."},
  };
}

// clang-format on

}  // namespace

std::vector<KeyGroup> key_groups(Job& job, TaskList tasks) {
  return {
      {"Model", model_keys(task(job, tasks), job.model)},
      {"LoRA", lora_keys(job.lora)},
      {"Data", data_keys(job.data)},
      {"Published data sets", dataset_keys(job.data.dataset)},
      {"Text", text_keys(job.text)},
      {"Chats", chat_keys(job.chat, job.model.chat_template)},
      {"Preferences", preference_keys(job.preferences)},
      {"Pairs", pair_keys(job.pairs, job.preferences)},
      {"Batch", batch_keys(job.batch)},
      {"Schedule", schedule_keys(job.schedule)},
      {"Optimizer", optimizer_keys(job.optimizer)},
      {"Hardware", hardware_keys(job.hardware)},
      {"Evaluation", evaluation_keys(job.evaluation, tasks)},
      {"Output", output_keys(job.output)},
      {"Scoring and generation",
       inference_keys(job.input_file, job.pairs.keep_columns, job.generation)},
      {"Planning", plan_keys(job.plan)},
  };
}

std::vector<Key> key_list(Job& job, TaskList tasks) {
  std::vector<Key> keys;
  for (KeyGroup& group : key_groups(job, tasks))
    std::ranges::move(group.keys, std::back_inserter(keys));
  return keys;
}

const Key* find_key(std::span<const Key> keys, std::string_view name) {
  const auto found = std::ranges::find_if(keys, [name](const Key& key) {
    return key.name == name || std::ranges::find(key.aliases, name) != key.aliases.end();
  });
  return found == keys.end() ? nullptr : &*found;
}

}  // namespace lockstep
