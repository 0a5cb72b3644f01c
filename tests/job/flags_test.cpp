#include "job/parsing.h"

namespace lockstep::testing {
namespace {

TEST(Flags, TakeValuesInEverySpelling) {
  const Job job = job_with(
      "--learning_rate=2e-5 --max-steps 10_000 --seed 18446744073709551615 --block_size 1e3 "
      "--bf16 --tf32 True --shuffle False --shuffle_split=no --no_shard_optimizer --save_steps -1");
  EXPECT_EQ(job.schedule.learning_rate, 2e-5);
  EXPECT_EQ(job.schedule.max_steps, 10000);
  EXPECT_EQ(job.schedule.seed, UINT64_MAX);
  EXPECT_EQ(job.text.block_size, 1000);
  EXPECT_TRUE(job.hardware.bf16 && job.hardware.tf32);
  EXPECT_FALSE(job.data.shuffle || job.data.shuffle_split || job.optimizer.shard_optimizer);
  EXPECT_EQ(job.output.save_steps, -1);
}

TEST(Flags, AreRecordedByTheirMainNames) {
  EXPECT_THAT(parse("doctor --evaluation_strategy no --per_gpu_train_batch_size 2").given,
              ElementsAre("eval_strategy", "per_device_train_batch_size"));
}

TEST(Flags, TheLastOfARepeatedScalarWins) {
  EXPECT_EQ(job_with("--seed 1 --seed 2").schedule.seed, 2);
}

TEST(Flags, ListsSplitAtCommasAndGrowWhenRepeated) {
  for (const char* flags : {"--devices 1,2,3", "--devices 1 2 3", "--devices 1,2 --devices 3",
                            "--devices=[1,2,3]", "--devices cuda:1,cuda:2,cuda:3"}) {
    EXPECT_THAT(job_with(flags).hardware.devices, ElementsAre("1", "2", "3")) << flags;
  }
  EXPECT_THAT(parse("doctor --label_range -1,1").job.pairs.label_range, ElementsAre(-1, 1));
}

TEST(Flags, CommasAndBracketsCanBelongToAnItem) {
  EXPECT_THAT(job_with("", {"--sample_prompts", "Well, then", "--sample_prompts", "[1]"})
                  .evaluation.sample_prompts,
              ElementsAre("Well, then", "[1]"));
  const auto tokens = [](const std::string& word) {
    return job_with("--additional_special_tokens " + word).model.additional_special_tokens;
  };
  EXPECT_THAT(tokens("[A],[B]"), ElementsAre("[A]", "[B]"));
  EXPECT_THAT(tokens("[A]"), ElementsAre("[A]"));
  EXPECT_THAT(tokens(R"(<a\,b>,<c>)"), ElementsAre("<a,b>", "<c>"));
  EXPECT_THAT(tokens(R"(["<a,b>"])"), ElementsAre("<a,b>"));

  const Scratch scratch;
  const std::string file = scratch.write("a,b.txt", "").string();
  EXPECT_THAT(job_with("--test_file " + file).data.test_file, ElementsAre(file));
  EXPECT_THAT(job_with("--test_file a,{b,c}.txt").data.test_file, ElementsAre("a", "{b,c}.txt"));
}

TEST(Flags, TextMayStartWithADash) {
  EXPECT_EQ(parse("doctor", {"--prompt", "- milk, eggs"}).job.generation.prompt, "- milk, eggs");
  EXPECT_EQ(parse("doctor --prompt=--a=").job.generation.prompt, "--a=");
}

TEST(Flags, TheHomeFolderExpandsInPathsOnly) {
  const Job job = job_with("--test_file ~/a,~/b --output_dir=~/out --cache_dir ~ --pad_token ~/");
  EXPECT_THAT(job.data.test_file, ElementsAre("/home/ada/a", "/home/ada/b"));
  EXPECT_EQ(job.output.output_dir, "/home/ada/out");
  EXPECT_EQ(job.data.cache_dir, "/home/ada");
  EXPECT_EQ(job.model.pad_token, "~/");
}

TEST(Flags, ReplaceOrUnsetWhatTheFileSays) {
  const Invocation result = parse_file(
      "doctor", "seed: 1\ndevices: [0, 1]\nmax_steps: 5\nthreads: 2\nevaluation_strategy: no\n",
      "--seed 2 --devices 3 --max_steps= --threads None --eval_strategy epoch");
  EXPECT_EQ(result.job.schedule.seed, 2);
  EXPECT_THAT(result.job.hardware.devices, ElementsAre("3"));
  EXPECT_FALSE(result.job.schedule.max_steps || result.job.hardware.threads);
  EXPECT_EQ(result.job.evaluation.eval_strategy, Strategy::kEpoch);
  EXPECT_THAT(result.given, ElementsAre("devices", "eval_strategy", "seed"));
}

TEST(Flags, TheJobFileMayComeAfterThem) {
  const Scratch scratch;
  const std::string file = scratch.write("job.yaml", "seed: 7").string();
  for (const char* flags : {"doctor --bf16 ", "doctor --threads 2 ", "doctor --devices 0 1 "}) {
    EXPECT_EQ(parse(flags + file).job.schedule.seed, 7) << flags;
  }
}

TEST(Flags, FaultsAreNamed) {
  for (const auto& [flags, message] : std::vector<Refused>{
           {"--learning_rat 1", "--learning_rat is not a known key; did you mean learning_rate?"},
           {"--lr 1", "did you mean learning_rate?"},
           {"--epochs 1", "did you mean num_train_epochs?"},
           {"--batch_size 1", "did you mean per_device_train_batch_size?"},
           {"--qqqqqq 1", "`train --help` lists them"},
           {"--seed", "--seed needs a value"},
           {"--token a b", "--token takes one value"},
           {"--dtype int8", "must be one of float32, auto, bfloat16, float16"},
           {"--seed 1 2", "--seed takes one value"},
           {"--seed -1", "--seed must be a whole number, 0 or more, not '-1'"},
           {"--bf16 maybe", "--bf16 must be true, false or auto"},
           {"--threads 1.5", "--threads must be a whole number above 0"},
           {"--learning_rate nan", "--learning_rate must be a number"},
           {"--learning_rate 0,1", "--learning_rate must be a number"},
           {"--dropout 1", "from 0 to below 1"},
           {"--eval_steps 2.5", "steps, or a share"},
           {"--logging_steps 0", "steps, or a share"},
           {"--label_range 5,0", "two numbers, the lower first"},
           {"--devices cpu,1", "auto, cpu, cuda, or a list"},
           {"--test_file a,,b", "--test_file must be a path"},
           {"--optim sgd", "one of adamw_torch, adafactor, adamw_8bit"},
           {"--report_to wand", "tensorboard, all or none"},
           {"--metric_for_best_model eval_bleu", "one of loss, perplexity"},
           {"--lora_alpha 16", "set lora_rank"},
           {"--pad_token \xe4", "not UTF-8"}}) {
    EXPECT_THAT(refusal(std::string(kTrainable) + flags), HasSubstr(message));
  }
}

TEST(Commands, AreRecognized) {
  EXPECT_EQ(parse(std::string("train ") + kTrainable).command, Command::kTrain);
  EXPECT_EQ(parse("eval --model_name_or_path m --test_file f").command, Command::kEval);
  EXPECT_EQ(parse("generate --model_name_or_path m").command, Command::kGenerate);
  EXPECT_EQ(parse("tokenize --tokenizer_name bytes --input_file f").command, Command::kTokenize);
  EXPECT_EQ(parse("doctor").command, Command::kDoctor);
  EXPECT_EQ(parse("--version").command, Command::kVersion);
  for (const char* line : {"help", "-h", "eval --unknown --help"}) {
    EXPECT_EQ(parse(line).command, Command::kHelp);
  }
}

TEST(Commands, SayWhatTheyLack) {
  for (const auto& [line, message] : std::vector<Refused>{
           {"", "--help"},
           {"evl", "did you mean `train eval`?"},
           {"missing.yaml", "cannot open missing.yaml"},
           {"a.yaml b.yaml", "give one job file"},
           {"a.yaml -seed 1", "two dashes"},
           {"--train_file t --output_dir o", "set model_name_or_path"},
           {"--model_type gpt2 --train_file t --output_dir o", "needs tokenizer_name"},
           {"--model_name_or_path m --output_dir o", "set train_file"},
           {"--model_name_or_path m --train_file t", "set output_dir"},
           {"--model_name_or_path m --train_file t --dry_run", "(accepted)"},
           {"eval --validation_file v", "needs model_name_or_path"},
           {"eval --model_name_or_path m", "needs validation_file or test_file"},
           {"score --model_name_or_path m", "needs input_file"},
           {"score --model_name_or_path m --input_file f --task causal_lm", "cross_encoder"},
           {"generate --prompt a", "needs model_name_or_path"},
           {"tokenize --input_file f", "needs model_name_or_path or tokenizer_name"},
           {"tokenize --tokenizer_name bytes", "needs input_file"}}) {
    EXPECT_THAT(refusal(line), HasSubstr(message)) << line;
  }
}

TEST(TrainerFlags, HarmlessOnesShareOneNote) {
  EXPECT_THAT(parse(std::string(kTrainable) +
                    "--do_train --fp16_backend amp --hub_token secret --no_use_fast_tokenizer "
                    "--label_smoothing_factor 0.0 --data_seed 42")
                  .notes,
              ElementsAre("these Trainer flags change nothing here: data_seed, do_train, "
                          "fp16_backend, hub_token, label_smoothing_factor, use_fast_tokenizer"));
}

TEST(TrainerFlags, ThoseThatWouldChangeTheResultAreRefused) {
  for (const std::string flags :
       {"--label_smoothing_factor 0.1", "--dataloader_drop_last", "--data_seed 1",
        "--deepspeed ds.json", "--eval_delay 5", "--no_keep_linebreaks"}) {
    EXPECT_THAT(refusal(kTrainable + flags), HasSubstr("is not supported")) << flags;
  }
}

TEST(TrainerFlags, OlderSpellingsKeepTheirMeaning) {
  EXPECT_THAT(job_with("--no_cuda").hardware.devices, ElementsAre("cpu"));
  EXPECT_THAT(job_with("--devices cpu --use_cpu").hardware.devices, ElementsAre("cpu"));
  EXPECT_THAT(job_with("--use_cpu False").hardware.devices, ElementsAre("auto"));
  EXPECT_EQ(job_with("--adafactor").optimizer.optim, OptimizerKind::kAdafactor);
  EXPECT_EQ(job_with("--optim adamw_torch_fused").optimizer.optim, OptimizerKind::kAdamW);
  EXPECT_EQ(job_with("--optim adamw_bnb_8bit").optimizer.optim, OptimizerKind::kAdamW8bit);
  EXPECT_EQ(job_with("--metric_for_best_model eval_loss").evaluation.metric_for_best_model, "loss");
  EXPECT_FALSE(job_with("--train_sampling_strategy sequential").data.shuffle);
  EXPECT_TRUE(job_with("--torch_dtype bfloat16").hardware.bf16_auto);
  EXPECT_FALSE(job_with("--dtype bfloat16 --fp16").hardware.bf16_auto);
  EXPECT_FALSE(job_with("--dtype bfloat16 --no_bf16").hardware.bf16_auto);
  EXPECT_TRUE(job_with("--report_to wandb,tensorboard").output.report_to_tensorboard);
  EXPECT_TRUE(job_with("--report_to mlflow,wandb").output.report_to_mlflow);
  EXPECT_FALSE(job_with("--report_to all").output.report_to_mlflow);
  EXPECT_EQ(job_with("--run_name my run").output.run_name, "my run");
  EXPECT_EQ(job_with("--run_name").output.run_name, "");
  EXPECT_TRUE(job_with("--report_to all").output.report_to_tensorboard);
  EXPECT_FALSE(job_with("--report_to none").output.report_to_tensorboard);
  EXPECT_FALSE(job_with("--report_to []").output.report_to_tensorboard);
}

}  // namespace
}  // namespace lockstep::testing
