#include <lockstep/base/error.h>
#include <lockstep/data/corpus.h>
#include <lockstep/data/lines.h>
#include <lockstep/data/sampler.h>

#include <algorithm>

#include "support/datasets.h"
#include "support/folder.h"

namespace compat {
namespace {

using Indices = std::vector<std::int64_t>;

/// Built by hand, as by a program that has no command line.
Job job_for(const std::string& file) {
  Job job;
  job.data.train_file = {file};
  job.data.validation_split_percentage = 0;
  return job;
}

Job pair_job(const std::string& file) {
  Job job = job_for(file);
  job.task = TaskKind::kCrossEncoder;
  job.pairs.pair_columns = {"a", "b"};
  job.pairs.label_column = "y";
  return job;
}

TEST(Data, RunningTextIsCutIntoBlocks) {
  const Folder folder;
  Job job = job_for(folder.write("story.txt", "abcdefghij"));
  job.text.block_size = 4;
  const CorpusOptions options{.model_limit = 16, .cache_dir = folder.path() / "cache"};
  const Corpus corpus = load_corpus(job, Tokenizer::bytes(), options);
  ASSERT_EQ(corpus.train->size(), 3);
  const Example example = corpus.train->at(1);
  EXPECT_EQ(ids_of(example), (Ids{'e', 'f', 'g', 'h'}));
  EXPECT_EQ(example.first_target, 1);
  EXPECT_EQ(example.targets, 3);
  EXPECT_EQ(corpus.max_length, 4);
  EXPECT_EQ(corpus.validation, nullptr);
  EXPECT_FALSE(corpus.reused_cache);

  const Corpus again = load_corpus(job, Tokenizer::bytes(), options);
  EXPECT_TRUE(again.reused_cache);
  EXPECT_EQ(again.fingerprints.at("train_file"), corpus.fingerprints.at("train_file"));
}

TEST(Data, OnlyTheResponseIsPredicted) {
  const Folder folder;
  Job job = job_for(folder.write("rows.csv", "q,a\nabc,de\nempty,\nf,ghijklmnop\n"));
  job.text.prompt_column = "q";
  job.text.response_column = "a";
  job.text.max_length = 8;
  const Corpus corpus = load_corpus(job, Tokenizer::bytes(), {.model_limit = 16});
  ASSERT_EQ(corpus.train->size(), 2);
  const Example example = corpus.train->at(0);
  EXPECT_EQ(ids_of(example), (Ids{'a', 'b', 'c', 'd', 'e', 256}));
  EXPECT_EQ(example.first_target, 3);
  EXPECT_EQ(example.targets, 3);
  EXPECT_EQ(corpus.skipped, 1);
  const DatasetTotals totals = corpus.train->totals();
  EXPECT_EQ((Indices{totals.tokens, totals.longest, totals.cut}), (Indices{14, 8, 1}));

  job.text.response_column = "missing";
  EXPECT_THROW(load_corpus(job, Tokenizer::bytes(), {.model_limit = 16}), InputError);
}

TEST(Data, PairsCarryTheirLabelAndGroup) {
  const Folder folder;
  folder.write_word_pieces();
  Job job = pair_job(folder.write("p.csv", "a,b,y,g\ncats,dog,4,x\ndog,run,1,x\nrun,cat,0,z\n"));
  job.pairs.label_range = {0, 5};
  job.pairs.group_column = "g";
  const Corpus corpus = load_corpus(job, Tokenizer::load(folder.path()), {.model_limit = 16});
  const Example example = corpus.train->at(0);
  EXPECT_EQ(ids_of(example), (Ids{2, 5, 7, 3, 6, 3}));
  EXPECT_EQ(example.second_type_start, 4);
  EXPECT_FLOAT_EQ(example.label, 0.8F);
  EXPECT_EQ(example.targets, 1);
  EXPECT_EQ(example.group, corpus.train->at(1).group);
  EXPECT_NE(example.group, corpus.train->at(2).group);
}

TEST(Data, AClassIsItsIndexAmongTheModelsNames) {
  const Folder folder;
  folder.write_word_pieces();
  const Job job = pair_job(folder.write("p.csv", "a,b,y\ncat,dog,no\ndog,run,yes\n"));
  const Corpus corpus = load_corpus(job, Tokenizer::load(folder.path()), {16, 2, {"yes", "no"}});
  EXPECT_EQ(corpus.label_names, (std::vector<std::string>{"yes", "no"}));
  EXPECT_EQ(corpus.train->at(0).label, 1);
  EXPECT_EQ(corpus.train->at(1).label, 0);
}

TEST(Data, PairsToScoreNeedNoLabel) {
  const Folder folder;
  folder.write_word_pieces();
  Job job = pair_job("");
  job.input_file = folder.write("p.csv", "a,b\ncat,dog\nrun,dogs\n");
  const auto pairs = load_pairs_to_score(job, Tokenizer::load(folder.path()), {.model_limit = 16});
  ASSERT_EQ(pairs->size(), 2);
  EXPECT_EQ(ids_of(pairs->at(1)), (Ids{2, 8, 3, 6, 7, 3}));
  EXPECT_EQ(pairs->at(1).second_type_start, 3);
}

TEST(Data, LinesComeNumberedAndAsUtf8) {
  const Folder folder;
  std::string seen;
  for_each_line(folder.write("lines.txt", "caf\xe9\r\ntwo"), "latin1", no_heartbeat,
                [&](std::int64_t number, std::string_view line) {
                  seen.append(std::to_string(number)).append(line);
                });
  EXPECT_EQ(seen,
            "1caf\u00e9"
            "2two");
}

TEST(Sampler, DealsEachOfTheProgramsExamplesOnceAnEpoch) {
  // Example i has i + 2 tokens.
  const Texts texts({Ids(2), Ids(3), Ids(4), Ids(5), Ids(6), Ids(7), Ids(8)});
  const DistributedSampler sampler(texts, {5, 2, true, 3}, 2);
  ASSERT_EQ(sampler.steps_per_epoch(), 2);
  Indices seen;
  for (const int step : {2, 3}) {
    std::int64_t examples = 0;
    std::int64_t tokens = 0;
    for (const int rank : {0, 1}) {
      for (const Indices& batch : sampler.share(step, rank).micro_batches) {
        EXPECT_TRUE(batch.size() == 1 || batch.size() == 2);
        for (const std::int64_t index : batch) {
          seen.push_back(index);
          ++examples;
          tokens += index + 2;
        }
      }
    }
    const StepShare share = sampler.share(step, 1);
    EXPECT_EQ(examples, step == 2 ? 5 : 2);
    EXPECT_EQ((Indices{share.epoch, share.examples, share.tokens, share.targets}),
              (Indices{1, examples, tokens, tokens - examples}));
  }
  std::sort(seen.begin(), seen.end());
  EXPECT_EQ(seen, (Indices{0, 1, 2, 3, 4, 5, 6}));
}

TEST(Sampler, CountsTheFieldsThatAWrapperEdited) {
  const Folder folder;
  Job job = job_for(folder.write("lines.txt", "first line\nsecond line\nthird line\n"));
  job.text.line_by_line = true;
  const Shortened edited(load_corpus(job, Tokenizer::bytes(), {.model_limit = 16}).train);
  const StepShare share = DistributedSampler(edited, {3, 3, false}, 1).share(0, 0);
  EXPECT_EQ(share.micro_batches, (std::vector<Indices>{{0, 1, 2}}));
  EXPECT_EQ(share.tokens, 15);
  EXPECT_EQ(share.targets, 6);
}

}  // namespace
}  // namespace compat
