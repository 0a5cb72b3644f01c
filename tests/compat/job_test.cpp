#include <lockstep/base/error.h>
#include <lockstep/base/files.h>
#include <lockstep/base/hash.h>
#include <lockstep/job/command_line.h>

#include "support/folder.h"

namespace compat {
namespace {

using Words = std::vector<std::string>;

Invocation parse(Words more) {
  more.insert(more.begin(), {"--model_name_or_path=base", "--train_file=a.txt", "--output_dir=o"});
  return parse_command_line(more, Environment());
}

std::string refusal(const Words& more) {
  try {
    parse(more);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Job, FlagsSetTheMembersOfTheirName) {
  const Invocation invocation = parse({"--learning_rate", "0.25", "--optim=adafactor", "--bf16",
                                       "--lora_rank=4", "--lr_scheduler_type=cosine", "--seed=7"});
  const Job& job = invocation.job;
  EXPECT_EQ(invocation.command, Command::kTrain);
  EXPECT_EQ(job.model.model_name_or_path, "base");
  EXPECT_EQ(job.data.train_file, Words{"a.txt"});
  EXPECT_EQ(job.schedule.learning_rate, 0.25);
  EXPECT_EQ(job.schedule.lr_scheduler_type, Scheduler::kCosine);
  EXPECT_EQ(job.optimizer.optim, OptimizerKind::kAdafactor);
  EXPECT_EQ(job.lora.lora_rank, 4);
  EXPECT_TRUE(job.hardware.bf16);
  EXPECT_TRUE(invocation.given.contains("seed"));
  EXPECT_FALSE(invocation.given.contains("weight_decay"));
}

TEST(Job, AFlagOverridesTheFileAndAWordNamesTheCommand) {
  const Folder folder;
  const Words words = {"generate",
                       folder.write("job.yaml", "model_name_or_path: m\nprompt: Hi\ntop_k: 3\n"),
                       "--top_k=5"};
  const Invocation invocation = parse_command_line(words, Environment());
  EXPECT_EQ(invocation.command, Command::kGenerate);
  EXPECT_EQ(invocation.job.generation.prompt, "Hi");
  EXPECT_EQ(invocation.job.generation.top_k, 5);
  EXPECT_TRUE(invocation.job.generation.do_sample);
}

TEST(Job, ItsYamlRunsAgainWithWhatTheProgramChanged) {
  const Folder folder;
  Job job = parse({"--max_steps=9"}).job;
  job.optimizer.weight_decay = 0.125;
  job.hardware.bf16 = true;
  const Words words = {folder.write("job.yaml", to_yaml(job))};
  const Job again = parse_command_line(words, Environment()).job;
  EXPECT_EQ(again.schedule.max_steps, 9);
  EXPECT_EQ(again.optimizer.weight_decay, 0.125);
  EXPECT_TRUE(again.hardware.bf16);
  EXPECT_EQ(all_keys(again), all_keys(job));
}

TEST(Job, ResultKeysAreThoseThatChangeTheModel) {
  const auto keys = result_keys(parse({}).job);
  EXPECT_EQ(result_keys(parse({"--logging_steps=3", "--global_batch_size=16"}).job), keys);
  EXPECT_NE(result_keys(parse({"--seed=1"}).job), keys);
  const auto all = all_keys(parse({}).job);
  EXPECT_EQ(all.at("seed"), "42");
  EXPECT_EQ(all.at("max_steps"), "");
  const std::string manual = key_reference();
  for (const auto& [key, value] : keys) {
    EXPECT_EQ(all.at(key), value);
    EXPECT_NE(manual.find(key), std::string::npos) << key;
  }
}

TEST(Job, ARefusalNamesTheKey) {
  EXPECT_NE(refusal({"--lerning_rate=1"}).find("lerning_rate"), std::string::npos);
  EXPECT_NE(refusal({"--seed=many"}).find("seed"), std::string::npos);
  EXPECT_NE(refusal({"--learning_rate=-1"}).find("learning_rate"), std::string::npos);
  EXPECT_NE(refusal({"--bf16", "--fp16"}).find("fp16"), std::string::npos);
}

TEST(Base, HashesAreSplitMix64AndXxh3) {
  // The algorithms' own vectors, for the seed 0 and for no input.
  static_assert(mix(0, 0) == 0xe220a8397b1dcdafULL);
  EXPECT_EQ(hash64(""), 0x2d06800538d394c2ULL);
  EXPECT_EQ(Hasher().hex(), "99aa06d3014798d86001c324468d497f");
}

TEST(Base, FilesHoldWhatWasWritten) {
  const Folder folder;
  const fs::path path = folder.path() / "file";
  write_atomically(path, "one");
  File::append(path).write(" two");
  EXPECT_EQ(read_file(path), "one two");
  EXPECT_EQ(hash_file(path), Hasher().add(MappedFile(path).bytes()).hex());
  EXPECT_THROW(File::open(folder.path() / "missing"), InputError);
}

}  // namespace
}  // namespace compat
