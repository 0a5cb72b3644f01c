#include <algorithm>
#include <atomic>
#include <future>
#include <set>

#include "corpus_fixture.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string numbered_lines(int count) {
  std::string lines;
  for (int i = 0; i < count; ++i) lines += fmt::format("{:06}\n", i);
  return lines;
}

using Blocks = testing::CorpusFixture;

TEST_F(Blocks, KeepNewlinesAndALastBlockOfTwoTokens) {
  job.text.block_size = 4;
  job.data.train_file = file("a.txt", "ab\r\n\r\ncd  e\n");
  const Corpus corpus = load();
  EXPECT_THAT(texts(corpus.train), ElementsAre("ab\n\n", "cd  ", "e\n"));
  EXPECT_EQ(corpus.train->at(0).targets, 3);
  EXPECT_EQ(corpus.train->totals().tokens, 10);
  job.data.train_file = file("b.raw", "abcde");
  EXPECT_THAT(texts(load().train), ElementsAre("abcd"));
}

TEST_F(Blocks, AreNeverLongerThanTheModelTakes) {
  job.data.train_file = file("a.txt", "abc");
  EXPECT_EQ(load().max_length, 1024);
  options.model_limit = 64;
  EXPECT_EQ(load().max_length, 64);
  EXPECT_THAT(load().warnings, IsEmpty());
  job.text.block_size = 65;
  EXPECT_EQ(load().max_length, 64);
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr("block_size 65")));
}

TEST_F(Blocks, JoinRecordsUncut) {
  job.text.block_size = 4;
  options.model_limit = 4;
  job.data.train_file = file("a.csv", "text\nabcdef\ngh\n");
  EXPECT_THAT(texts(load().train), ElementsAre("abcd", "ef$g", "h$"));
}

TEST_F(Blocks, RunThroughListedFilesAndSortedGlobs) {
  file("part-b.txt", "b\n");
  file("part-a.txt", "a");
  job.data.train_file = file("z [1].txt", "z\n");
  job.data.train_file.push_back((scratch.path() / "part-*.txt").string());
  EXPECT_THAT(texts(load().train), ElementsAre("z\na\nb\n"));
}

using Records = testing::CorpusFixture;

TEST_F(Records, EndWithTheEndTokenUnlessCut) {
  job.text.max_length = 4;
  job.data.train_file = file("a.csv", "id,text\n1,abc\n2,\n3,abcd\n4,  \n");
  const Corpus corpus = load();
  EXPECT_THAT(texts(corpus.train), ElementsAre("abc$", "abcd"));
  EXPECT_EQ(corpus.train->totals().cut, 1);
  EXPECT_EQ(corpus.skipped, 2);
}

TEST_F(Records, StartWithTheBeginTokenOnlyWhenTheJobSetsIt) {
  job.text.line_by_line = true;
  job.data.train_file = file("a.txt", "ab\n");
  tokenizer.set_token(TokenRole::kBos, "<s>");
  EXPECT_THAT(texts(load().train), ElementsAre("ab$"));
  job.model.bos_token = "<s>";
  EXPECT_THAT(texts(load().train), ElementsAre("<s>ab$"));
}

TEST_F(Records, PredictOnlyTheResponseAndItsEnd) {
  job.text = {.max_length = 6, .prompt_column = "q", .response_column = "a"};
  job.data.train_file = file("a.csv", "a,q\nxy,abc\nxy,abcde\nxy,abcdef\n,abc\nxy,\n");
  const Corpus corpus = load();
  ASSERT_THAT(texts(corpus.train), ElementsAre("abcxy$", "abcdex", "xy$"));
  EXPECT_EQ(corpus.train->at(0).first_target, 3);
  EXPECT_EQ(corpus.train->at(0).targets, 3);
  EXPECT_EQ(corpus.train->at(1).targets, 1);
  EXPECT_EQ(corpus.train->at(2).first_target, 1);
  EXPECT_EQ(corpus.skipped, 2);
}

TEST_F(Records, AreRefusedWithTheKeyAtFault) {
  job.data.train_file = file("a.csv", "text\nab\n");
  job.data.validation_file = file("b.csv", "text\n");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("validation_file is empty"), HasSubstr("b.csv")));
  job.data.validation_file = {(scratch.path() / "*.tsv").string()};
  EXPECT_THAT(refusal(), HasSubstr("validation_file: no file matches"));
  job.data.validation_file = {scratch.write("pictures/a.png", "").parent_path().string()};
  EXPECT_THAT(refusal(), HasSubstr("is a folder"));
  job.data.validation_file = {job.data.train_file[0], file("c.txt", "ab")[0]};
  EXPECT_THAT(refusal(), HasSubstr("validation_file mixes"));
  job.text.max_length = 2049;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("max_length"), HasSubstr("2048")));
}

TEST_F(Records, LoadWithoutTrainingFiles) {
  job.data.validation_file = file("a.csv", "text\nab\ncd\n");
  job.data.test_file = file("b.csv", "text\nef\ngh\n");
  job.data.max_eval_samples = 1;
  const Corpus corpus = load();
  EXPECT_EQ(corpus.train, nullptr);
  EXPECT_THAT(texts(corpus.validation), ElementsAre("ab$"));
  EXPECT_THAT(texts(corpus.test), ElementsAre("ef$"));
}

class Split : public testing::CorpusFixture {
 protected:
  Corpus split(int lines, std::optional<double> percentage) {
    job.evaluation.eval_strategy = Strategy::kEpoch;
    job.text.line_by_line = true;
    job.data.validation_split_percentage = percentage;
    job.data.train_file = file("a.txt", numbered_lines(lines));
    return load();
  }
};

TEST_F(Split, PutsEachRecordOnOneSideInFileOrderAndFollowsTheSeed) {
  const Corpus corpus = split(200, 10);
  std::vector<std::string> all = texts(corpus.train);
  const std::vector<std::string> held = texts(corpus.validation);
  EXPECT_TRUE(std::ranges::is_sorted(all));
  EXPECT_EQ(all.size(), 180);
  EXPECT_EQ(held.size(), 20);
  EXPECT_LT(held.front(), "000100");
  all.insert(all.end(), held.begin(), held.end());
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 200);
  EXPECT_EQ(texts(load().validation), held);
  job.schedule.seed = 7;
  EXPECT_NE(texts(load().validation), held);
}

TEST_F(Split, TakesTheLastRowsUnshuffledAndComesBeforeTheSampleLimit) {
  job.data.shuffle_split = false;
  job.data.max_train_samples = 1;
  const Corpus corpus = split(10, 20);
  EXPECT_THAT(texts(corpus.train), ElementsAre("000000$"));
  EXPECT_THAT(texts(corpus.validation), ElementsAre("000008$", "000009$"));
}

TEST_F(Split, TakesTheLastBlocks) {
  job.text.block_size = 7;
  EXPECT_THAT(texts(split(10, 20).validation), ElementsAre("000008$", "000009$"));
}

TEST_F(Split, IsCappedOnlyByDefault) {
  job.text.block_size = 2;
  EXPECT_EQ(split(40'000, std::nullopt).validation->size(), 5000);
  EXPECT_EQ(split(40'000, 5).validation->size(), 7000);
}

TEST_F(Split, LeavesAnExampleOnEachSideOrIsNotMade) {
  EXPECT_EQ(split(2, 1).validation->size(), 1);
  EXPECT_EQ(split(2, 99).train->size(), 1);
  EXPECT_EQ(split(10, 0).validation, nullptr);
  const Corpus single = split(1, 50);
  EXPECT_EQ(single.validation, nullptr);
  EXPECT_THAT(single.warnings, ElementsAre(HasSubstr("single example")));
  job.data.validation_file = file("b.txt", "x\n");
  EXPECT_EQ(split(10, 50).train->size(), 10);
}

class Cache : public testing::CorpusFixture {
 protected:
  Cache() {
    options.cache_dir = scratch.path() / "cache";
    job.data.train_file = file("a.csv", "text,other\nab,x\ncd,y\n");
  }

  std::vector<fs::path> cached(const std::string& extension) {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::directory_iterator(options.cache_dir)) {
      if (entry.path().extension() == extension) paths.push_back(entry.path());
    }
    return paths;
  }
};

TEST_F(Cache, IsKeyedByContentTokenizerAndTextKeys) {
  EXPECT_FALSE(load().reused_cache);
  job.data.train_file = file("moved.csv", "text,other\nab,x\ncd,y\n");
  job.schedule.seed = 1;
  EXPECT_TRUE(load().reused_cache);
  job.data.train_file = file("moved.csv", "text,other\nab,x\nce,y\n");
  EXPECT_THAT(texts(load().train), ElementsAre("ab$", "ce$"));
  job.text.max_length = 2;
  EXPECT_THAT(texts(load().train), ElementsAre("ab", "ce"));
  job.text.text_column = "other";
  EXPECT_THAT(texts(load().train), ElementsAre("x$", "y$"));
  const TokenId added = tokenizer.add_special_token("x");
  tokenizer.add_special_token("<new>");
  EXPECT_FALSE(load().reused_cache);
  EXPECT_EQ(load().train->at(0).tokens[0], added);
}

TEST_F(Cache, GivesWarningsAgainWithTheCurrentPath) {
  job.data.train_file = file("old.txt", "gr\xFCn");
  load();
  job.data.train_file = file("new.txt", "gr\xFCn");
  const Corpus corpus = load();
  EXPECT_TRUE(corpus.reused_cache);
  EXPECT_THAT(corpus.warnings, ElementsAre(AllOf(HasSubstr("new.txt"), HasSubstr("1252"))));
}

TEST_F(Cache, RebuildsAStoreThatIsAlteredOrCutShort) {
  load();
  const fs::path path = cached(".tokens").at(0);
  const std::string whole = read_file(path);
  for (std::size_t at = 0; at < whole.size(); at += 13) {
    std::string altered = whole;
    ++altered[at];
    for (const std::string& damaged : {altered, whole.substr(0, at)}) {
      File::create(path).write(damaged);
      EXPECT_FALSE(load().reused_cache) << at;
      EXPECT_EQ(read_file(path), whole);
    }
  }
}

TEST_F(Cache, IsBuiltByOneOfSeveralCallers) {
  job.data.train_file = file("a.txt", numbered_lines(50'000));
  const auto start = [&] { return std::async(std::launch::async, [&] { return load(); }); };
  std::array callers = {start(), start(), start(), start()};
  int built = 0;
  for (auto& caller : callers) {
    const Corpus corpus = caller.get();
    EXPECT_EQ(corpus.train->totals().tokens, 350'000);
    built += corpus.reused_cache ? 0 : 1;
  }
  EXPECT_EQ(built, 1);
}

TEST_F(Cache, KeepsNothingOfAFailedOrAbandonedBuild) {
  const fs::path abandoned = scratch.write("cache/k.tokens.1.partial", "");
  fs::last_write_time(abandoned, fs::file_time_type::clock::now() - std::chrono::hours(48));
  job.data.train_file = file("a.csv", "text\nab\n\"cd\n");
  EXPECT_THAT(refusal(), HasSubstr("line 3"));
  EXPECT_THAT(cached(".tokens"), IsEmpty());
  EXPECT_THAT(cached(".partial"), IsEmpty());
}

TEST_F(Cache, ThatCannotBeWrittenIsRefusedByKey) {
  options.cache_dir = scratch.write("plain-file", "") / "cache";
  EXPECT_THAT(refusal(), HasSubstr("cache_dir"));
}

TEST_F(Cache, FingerprintsDependOnTheExamplesAlone) {
  const auto fingerprints = load().fingerprints;
  ASSERT_EQ(fingerprints.count("train_file"), 1);
  options.cache_dir.clear();
  options.threads = 3;
  job.data.train_file = file("b.jsonl", "{\"text\": \"ab\"}\n\n{\"text\": \"cd\"}");
  EXPECT_EQ(load().fingerprints, fingerprints);
  job.data.train_file = file("c.csv", "text\ncd\nab\n");
  EXPECT_NE(load().fingerprints, fingerprints);
}

TEST_F(Cache, SendsHeartbeatsThroughoutABuild) {
  std::atomic<int> beats = 0;
  options.heartbeat = [&] { ++beats; };
  job.data.train_file = file("a.txt", numbered_lines(150'000));
  load();
  EXPECT_GT(beats, 10);
}

}  // namespace
}  // namespace lockstep
