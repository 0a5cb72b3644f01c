#include <algorithm>

#include "job/parsing.h"

namespace lockstep::testing {
namespace {

std::string file_refusal(const std::string& yaml) {
  return refusal_of([&] { parse_file("doctor", yaml); });
}

TEST(JobFile, DescribesRecords) {
  const auto [command, job, given, notes] = parse_file("", R"(
model_name_or_path: EleutherAI/gpt-neo-125m
train_file: descriptions.csv
text_column: description
max_length: 350
bos_token: <|startoftext|>
eos_token: <|endoftext|>
pad_token: <|pad|>
validation_split_percentage: 10
shuffle_split: false
devices: [1, 2, 3]
per_device_train_batch_size: 4
num_train_epochs: 16
warmup_steps: 100
weight_decay: 0.01
evaluation_strategy: steps
eval_steps: 10000
save_steps: 10000
save_total_limit: 2
output_dir: runs/records
)");
  EXPECT_EQ(given.size(), 19);
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_EQ(job.model.bos_token, "<|startoftext|>");
  EXPECT_THAT(job.hardware.devices, ElementsAre("1", "2", "3"));
  EXPECT_EQ(job.evaluation.eval_strategy, Strategy::kSteps);
  EXPECT_EQ(job.output.save_strategy, Strategy::kSteps);
}

TEST(JobFile, DescribesPairs) {
  const Job job = parse_file("", R"(
task: cross_encoder
model_name_or_path: cross-encoder/ms-marco-MiniLM-L6-v2
train_file: stsb-en-train.csv
validation_file: stsb-en-dev.csv
test_file: stsb-en-test.csv
column_names: [sentence1, sentence2, score]
pair_columns: [sentence1, sentence2]
label_column: score
label_range: [0, 5]
per_device_train_batch_size: 16
num_train_epochs: 4
learning_rate: 2e-5
weight_decay: 0.01
warmup_ratio: 0.1
output_dir: runs/crossencoder_{model}_{time}
)")
                      .job;
  EXPECT_EQ(job.task, TaskKind::kCrossEncoder);
  EXPECT_THAT(job.pairs.label_range, ElementsAre(0, 5));
  EXPECT_EQ(job.schedule.learning_rate, 2e-5);
  EXPECT_EQ(job.output.output_dir, "runs/crossencoder_{model}_{time}");
}

template <class Unit>
std::string bytes_of(const std::basic_string<Unit>& text, bool big_endian = false) {
  std::string bytes(reinterpret_cast<const char*>(text.data()), text.size() * sizeof(Unit));
  for (auto unit = bytes.begin(); big_endian && unit != bytes.end(); unit += sizeof(Unit)) {
    std::reverse(unit, unit + sizeof(Unit));
  }
  return bytes;
}

TEST(JobFile, IsReadAsEditorsSaveIt) {
  const auto expected = all_keys(parse("doctor --test_file ä.txt --eval_strategy no").job);
  const std::u16string utf16 =
      u"\ufeff# 上😀\r\ntest_file:\r\n\t- “ä.txt”\r\neval_strategy: no\r\n";
  const std::u32string utf32 = U"\ufefftest_file: ä.txt\neval_strategy: no";
  for (const std::string& yaml :
       Words{"test_file: ä.txt\neval_strategy: no",
             "\ufefftest_file: ä.txt\r\n\r\neval_strategy: no\r\n",
             "test_file: ä.txt\reval_strategy: no\r",
             "```yaml\ntest_file:\u00a0ä.txt\neval_strategy: no\n```\n",
             "---\n# Note\ntest_file:\tä.txt\t# Note\neval_strategy: false\nseed:\n...\n",
             "test_file: “ä.txt”\neval_strategy: ‘No’\n",
             "test_file:\n  - ä.txt\neval_strategy: 'no'\n",
             "test_file:\n\t- ä.txt\neval_strategy: no\n",
             R"({"test_file": ["ä.txt"], "eval_strategy": "no"})",
             "\ufeff```\r\n\ttest_file: ä.txt\r\teval_strategy: no\n```",
             "test_file:\n\u00a0\u00a0-\u00a0ä.txt\u00a0\n\ufeffeval_strategy: no\u00a0\n",
             "# Gr\xfc\xdf Gott\ntest_file: ä.txt\neval_strategy: no\n", bytes_of(utf16),
             bytes_of(utf16, true), bytes_of(utf16.substr(1)), bytes_of(utf16.substr(1), true),
             bytes_of(utf32), bytes_of(utf32, true)}) {
    EXPECT_EQ(all_keys(parse_file("doctor", yaml).job), expected) << yaml;
  }
}

TEST(JobFile, TakesValuesAsPeopleWriteThem) {
  const Job job = parse_file("doctor", R"(
learning_rate: 5e-5
adam_epsilon: 1e−6
max_steps: 10_000
save_strategy: no
text_column: no
pad_token: 007
eos_token: NA
test_file: “~/my data/a.txt”
column_names: “a, no”
validation_file: “a.txt”, “b.txt”
cache_dir: „a,b“
)")
                      .job;
  EXPECT_EQ(job.schedule.learning_rate, 5e-5);
  EXPECT_EQ(job.optimizer.adam_epsilon, 1e-6);
  EXPECT_EQ(job.schedule.max_steps, 10000);
  EXPECT_EQ(job.output.save_strategy, Strategy::kNo);
  EXPECT_EQ(job.text.text_column, "no");
  EXPECT_EQ(job.model.pad_token, "007");
  EXPECT_EQ(job.model.eos_token, "NA");
  EXPECT_THAT(job.data.test_file, ElementsAre("/home/ada/my data/a.txt"));
  EXPECT_THAT(job.data.column_names, ElementsAre("a", "no"));
  EXPECT_THAT(job.data.validation_file, ElementsAre("a.txt", "b.txt"));
  EXPECT_EQ(job.data.cache_dir, "a,b");
}

TEST(JobFile, MayReuseAValueByAlias) {
  const Job job = parse_file("doctor", "validation_file: &f [a, b]\ntest_file: *f\n").job;
  EXPECT_THAT(job.data.test_file, ElementsAre("a", "b"));
}

TEST(JobFile, FaultsNameTheLine) {
  for (const auto& [yaml, message] : std::vector<Refused>{
           {"seed: 1\nsed: 2\n", "job.yaml:2: sed is not a known key; did you mean seed?"},
           {"\n\nseed: many\n", "job.yaml:3: seed must be a whole number"},
           {"seed: 1\nseed: 1\n", "job.yaml:2: seed is set twice"},
           {"eval_strategy: no\nevaluation_strategy: no\n", "job.yaml:1: eval_strategy"},
           {"seed: 1\noptimizer:\n  lr: 1\n", "job.yaml:2: optimizer holds nested keys"},
           {"config_overrides:\n  n_layer: 2\n", "config_overrides must be text, not nested"},
           {"pad_token: [PAD]\n", "job.yaml:1: pad_token must be text, not a list; put quotes"},
           {"seed: 1\nprompt: a: b\n", "job.yaml:2: not valid YAML"},
           {"seed: 1\n  bf16: true\n", "job.yaml:2: not valid YAML"},
           {"seed: 1\nprompt: \"open\nbf16: true\n",
            "job.yaml:2: prompt has a quote that is never closed"},
           {"seed: 1\nbf16\n", "job.yaml:2: each line must be `key: value`"},
           {"seed: 1\n\tbf16: true\n", "job.yaml:2: not valid YAML"},
           {"seed: 1\rbf16: true\r\nseed: 2\n", "job.yaml:3: seed is set twice"},
           {"test_file: *.txt\n", "a leading `*` needs quotes"},
           {"{seed: 1}\n,\n", "job.yaml:2: not valid YAML"},
           {"seed: 1\nprompt: a\x04\n", "job.yaml:2: this is not text"},
           {"seed = 1\n", "job.yaml:1: this is not a job"},
           {"seed: 1\n---\nseed: 2\n", "job.yaml:3: a second job"},
           {"pad_token: \xe4\n", "job.yaml:1: pad_token has a value that is not UTF-8"},
           {"deepspeed:\n  stage: 2\n", "deepspeed is not supported"},
           {"lr_scheduler_kwargs:\n  a: [2]\n", "lr_scheduler_kwargs must be a mapping"},
           {"gradient_checkpointing_kwargs: {use_reentrant: false}\n", "(accepted)"}}) {
    EXPECT_THAT(file_refusal(yaml), HasSubstr(message)) << yaml;
  }
}

TEST(JobFile, WithoutAMarkIsToldByItsFirstCharacter) {
  // U+4E00 has its zero byte on the other side than ASCII.
  for (const std::u16string yaml :
       {u"#一一一一一一一一一一一一一一一一\nseed: 7", u"\u00a0seed: 7"}) {
    for (const bool big_endian : {false, true}) {
      EXPECT_EQ(all_keys(parse_file("doctor", bytes_of(yaml, big_endian)).job),
                all_keys(parse("doctor --seed 7").job));
    }
  }
  EXPECT_THAT(file_refusal(std::string("seed: 1\nprompt: a") + '\0'),
              HasSubstr("job.yaml:2: this is not text"));
}

TEST(JobFile, InUtf16HasTheSameFaults) {
  EXPECT_THAT(file_refusal(bytes_of(std::u16string(u"\ufeff# 上\nprompt: \"open\nseed: 1\n"))),
              HasSubstr("job.yaml:2: prompt has a quote that is never closed"));
  EXPECT_THAT(file_refusal(bytes_of(std::u16string(u"\ufeffprompt: \xd800 a\n"))),
              HasSubstr("job.yaml:1: this is not text"));
}

TEST(JobFile, ThatIsAFolderIsRefused) {
  const Scratch scratch;
  EXPECT_THAT(refusal(scratch.path().string()), HasSubstr("Is a directory"));
}

TEST(Rules, ARunClmCommandLineRunsAsItIs) {
  const auto [command, job, given, notes] = parse(
      "--model_type gpt2-medium --model_name_or_path dbmdz/german-gpt2 --train_file chatlog.txt "
      "--do_train --per_device_train_batch_size 1 --save_steps -1 --num_train_epochs 1 "
      "--block_size 512 --output_dir=finetune_out");
  EXPECT_EQ(job.model.model_type, "");
  EXPECT_EQ(job.output.save_strategy, Strategy::kEpoch);
  EXPECT_EQ(job.output.save_minutes, 30);
  EXPECT_THAT(notes, ElementsAre(HasSubstr("do_train"), HasSubstr("model_type is ignored")));
}

TEST(Rules, AnIntervalImpliesStepsUnlessTheStrategyIsGiven) {
  const Job job = job_with("--eval_steps 0.25");
  EXPECT_EQ(job.evaluation.eval_strategy, Strategy::kSteps);
  EXPECT_EQ(job.output.save_strategy, Strategy::kEpoch);
  const Invocation explicit_strategy = parse("doctor --save_steps 5 --save_strategy epoch");
  EXPECT_EQ(explicit_strategy.job.output.save_strategy, Strategy::kEpoch);
  EXPECT_THAT(explicit_strategy.notes, ElementsAre(HasSubstr("save_steps is ignored")));
  EXPECT_EQ(job_with("--eval_strategy steps --logging_steps 7").evaluation.eval_steps, 7);
}

TEST(Rules, KeysImplyOthers) {
  EXPECT_FALSE(job_with("--max_steps -1").schedule.max_steps);
  EXPECT_EQ(job_with("--validation_split_percentage 0").evaluation.eval_strategy, Strategy::kNo);
  EXPECT_EQ(parse("score --model_name_or_path m --input_file f").job.task, TaskKind::kCrossEncoder);
  EXPECT_TRUE(job_with("--top_k 5").generation.do_sample);
  EXPECT_TRUE(job_with("--temperature 1").generation.do_sample);
  EXPECT_FALSE(job_with("--temperature 0 --top_p 0.9").generation.do_sample);
  EXPECT_FALSE(job_with("--top_k 5 --do_sample false").generation.do_sample);
}

TEST(Rules, ResumingIsASwitchOrAPath) {
  for (const char* flags : {"", "--resume_from_checkpoint", "--resume_from_checkpoint True"}) {
    const OutputSettings output = job_with(flags).output;
    EXPECT_TRUE(output.resume && output.resume_from_checkpoint.empty()) << flags;
  }
  EXPECT_FALSE(job_with("--resume_from_checkpoint false").output.resume);
  EXPECT_EQ(job_with("--resume_from_checkpoint ~/c").output.resume_from_checkpoint, "/home/ada/c");
}

TEST(Rules, EvalLeavesTheTaskOpenAndTakesAFromScratchJob) {
  const Invocation result =
      parse_file("eval", "config_name: gpt2\nconfig_overrides: n_layer=2\npair_columns: a, b\n",
                 "--model_name_or_path out --validation_file v");
  EXPECT_FALSE(result.given.contains("task"));
  EXPECT_EQ(result.job.model.config_name + result.job.model.config_overrides, "");
  EXPECT_THAT(result.job.pairs.pair_columns, ElementsAre("a", "b"));
}

TEST(Rules, ContradictionsAreRefused) {
  for (const auto& [flags, message] : std::vector<Refused>{
           {"--bf16 --fp16", "either bf16 or fp16"},
           {"--save_strategy best --eval_strategy no", "save_strategy best needs evaluation"},
           {"--prompt_column q", "prompt_column and response_column go together"},
           {"--prompt_column q --response_column a --text_column t", "either text_column or"},
           {"--prompt_column q --response_column a --block_size 8", "set max_length instead"},
           {"--eval_strategy no --early_stopping_patience 2", "needs evaluation"},
           {"--eval_strategy no --eval_on_start", "needs evaluation"},
           {"--eval_strategy epoch --validation_split_percentage 0", "needs a validation_file"},
           {"--config_overrides n_layer=2", "is for training from scratch"},
           {"--do_sample --temperature 0", "temperature above 0"},
           {"--label_column y", "label_column is for task cross_encoder"},
           {"--metric_for_best_model map", "needs task cross_encoder"},
           {"--task cross_encoder --block_size 8", "block_size is for task causal_lm"},
           {"--task cross_encoder --pair_columns a", "two columns"},
           {"--task cross_encoder --num_labels 3 --loss mse", "loss and num_labels disagree"},
           {"--task cross_encoder --num_labels 1 --loss cross_entropy", "disagree"},
           {"--task cross_encoder --num_labels 3 --label_range 0,2", "label_range is for scores"},
           {"--task cross_encoder --metric_for_best_model perplexity", "needs task causal_lm"},
           {"--task cross_encoder --num_labels 3 --metric_for_best_model map",
            "needs num_labels 1"},
           {"--task cross_encoder --num_labels 3 --metric_for_best_model pearson", "num_labels 1"},
           {"--task cross_encoder --num_labels 1 --metric_for_best_model accuracy", "above 1"}}) {
    EXPECT_THAT(refusal(std::string(kTrainable) + flags), HasSubstr(message)) << flags;
  }
}

TEST(SavedJob, RunsAgainAsItIs) {
  const std::vector<Job> jobs = {
      job_with(""),
      job_with("--save_steps -1 --eval_steps 0.1 --learning_rate 0.30000000000000004 --top_k 3 "
               "--seed 18446744073709551615 --report_to none --save_in_background false "
               "--pad_token null --eos_token ~ --bos_token 007 --text_column no --devices 0,1",
               {"--sample_prompts", "", " a,\tb: #\n\"ü\" \\ 😀\u00a0\u0085\u2028", "“c”",
                "--additional_special_tokens", R"([A],a\,b)"}),
      job_with("--task cross_encoder --pair_columns a,b --label_range -1e-7,1e20 --loss mse "
               "--group_column q --metric_for_best_model mrr@10 --greater_is_better true")};
  for (const Job& job : jobs) {
    const Invocation again = parse_file("", to_yaml(job));
    EXPECT_EQ(all_keys(again.job), all_keys(job));
    EXPECT_EQ(again.job.evaluation.sample_prompts, job.evaluation.sample_prompts);
    EXPECT_THAT(again.notes, IsEmpty());
  }
}

TEST(SavedJob, LeavesOutAutomaticKeysAndOneRunSwitches) {
  const std::string yaml =
      to_yaml(job_with("--overwrite_output_dir --dry_run --resume_from_checkpoint false"));
  EXPECT_THAT(yaml, AllOf(HasSubstr("\nseed: 42\n"), HasSubstr("\ndevices: [auto]\n")));
  for (const char* key : {"overwrite_output_dir", "dry_run", "resume_from_checkpoint", "threads",
                          "global_batch_size", "cache_dir", "save_in_background"}) {
    EXPECT_THAT(yaml, ::testing::Not(HasSubstr(key)));
  }
}

TEST(ResultKeys, ChangeOnlyWithWhatDecidesTheModel) {
  const auto plain = result_keys(job_with(""));
  for (const char* flags :
       {"--bf16", "--fp16", "--tf32", "--seed 1", "--learning_rate 1", "--eval_steps 5",
        "--eval_on_start", "--early_stopping_patience 1", "--load_best_model_at_end false",
        "--metric_for_best_model perplexity", "--validation_file v", "--max_eval_samples 1"}) {
    EXPECT_NE(result_keys(job_with(flags)), plain) << flags;
  }
  EXPECT_EQ(result_keys(job_with(
                "--per_device_train_batch_size 1 --gradient_accumulation_steps 2 --threads 1 "
                "--global_batch_size 4 --per_device_eval_batch_size 1 --devices cpu --dry_run "
                "--gradient_checkpointing --shard_optimizer false --reference_ops --test_file f "
                "--eval_on_all_ranks --cache_dir c --logging_steps 1 --save_steps 1 --top_k 2 "
                "--save_minutes 1 --max_minutes 1 --output_dir p --overwrite_output_dir "
                "--ddp_timeout 1 --sample_prompts a --report_to none --save_total_limit 1 "
                "--learning_rate 0.00005 --optim adamw_torch_fused --max_steps -1")),
            plain);
}

TEST(Manual, HelpHasEveryKey) {
  const std::string help = help_text();
  for (const auto& [key, value] : all_keys(Job())) EXPECT_THAT(help, HasSubstr("--" + key + "\n"));
}

}  // namespace
}  // namespace lockstep::testing
