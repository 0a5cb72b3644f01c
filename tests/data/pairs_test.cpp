#include <set>
#include <utility>

#include "corpus_fixture.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Pairs : public testing::CorpusFixture {
 protected:
  Pairs() { job.task = TaskKind::kCrossEncoder; }

  std::vector<std::string> labelled(const std::string& name,
                                    const std::vector<std::string>& labels) {
    std::string table = "a,b,label\n";
    for (const std::string& label : labels) table += fmt::format("x,y,{}\n", label);
    return file(name, table);
  }

  static std::vector<float> labels(const std::shared_ptr<const Dataset>& dataset) {
    std::vector<float> all(dataset->size());
    for (std::int64_t i = 0; i < dataset->size(); ++i) all[i] = dataset->at(i).label;
    return all;
  }
};

TEST_F(Pairs, AreCutLongestFirst) {
  job.text.max_length = 5;
  job.data.train_file = file("a.csv", "a,b,label\nab,cdefgh,1\nx,,1\nx,y,\n");
  const Corpus corpus = load();
  EXPECT_THAT(texts(corpus.train), ElementsAre("abcde"));
  EXPECT_EQ(corpus.train->at(0).second_type_start, 2);
  EXPECT_EQ(corpus.train->at(0).targets, 1);
  EXPECT_EQ(corpus.train->totals().cut, 1);
  EXPECT_EQ(corpus.skipped, 2);
}

TEST_F(Pairs, WithAndWithoutSegmentsAreCachedApart) {
  options.cache_dir = scratch.path() / "cache";
  job.data.train_file = labelled("a.csv", {"1"});
  EXPECT_EQ(load().train->at(0).second_type_start, 1);
  tokenizer.set_passes_type_ids(false);
  EXPECT_EQ(load().train->at(0).second_type_start, 2);
  job.data.rules = DataRules::kVersion1;
  EXPECT_EQ(load().train->at(0).second_type_start, 1);
}

TEST_F(Pairs, MapLabelRangeOntoZeroToOneAndRefuseTheRest) {
  job.data.train_file = labelled("a.csv", {"1", "2", "5"});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("a.csv, line 3"), HasSubstr("label_range"),
                               HasSubstr("from 1 to 5")));
  job.pairs.label_range = {1, 5};
  EXPECT_THAT(labels(load().train), ElementsAre(0, 0.25, 1));
  job.data.train_file = labelled("a.csv", {"1", "2", "inf"});
  EXPECT_THAT(refusal(), HasSubstr("line 4: the label 'inf' is not a number"));
  job.data.train_file = labelled("a.csv", {"True", "false"});
  EXPECT_THAT(labels(load().train), ElementsAre(1, 0));
}

TEST_F(Pairs, NumberClassesByTheSortedNamesOfTheTrainingFiles) {
  job.data.train_file = labelled("a.csv", {"red", "blue", "green", "Red"});
  job.data.test_file = labelled("b.csv", {"green", "red"});
  EXPECT_THAT(refusal(), HasSubstr("set num_labels: 3"));
  options.num_labels = 2;
  EXPECT_THAT(refusal(), HasSubstr("set num_labels: 3"));
  options.num_labels = 3;
  options.label_names = {"LABEL_0", "LABEL_1", "LABEL_2"};
  const Corpus corpus = load();
  EXPECT_THAT(corpus.label_names, ElementsAre("blue", "green", "red"));
  EXPECT_THAT(labels(corpus.train), ElementsAre(2, 0, 1, 2));
  EXPECT_THAT(labels(corpus.test), ElementsAre(1, 2));
  job.data.test_file = labelled("b.csv", {"green", "pink"});
  EXPECT_THAT(refusal(), HasSubstr("b.csv, line 3: the label 'pink' is not one of the classes"));
}

TEST_F(Pairs, KeepTheClassOrderOfAnExistingModel) {
  options.num_labels = 3;
  options.label_names = {"red", "green", "blue"};
  job.data.train_file = labelled("a.csv", {"BLUE", "RED"});
  EXPECT_THAT(labels(load().train), ElementsAre(2, 0));
  job.data.validation_file = std::exchange(job.data.train_file, {});
  EXPECT_THAT(labels(load().validation), ElementsAre(2, 0));
  EXPECT_EQ(load().label_names, options.label_names);
}

TEST_F(Pairs, TakeClassesAsWholeNumbersFromZero) {
  options.num_labels = 3;
  job.data.train_file = labelled("a.csv", {"2", "0", "1.0"});
  EXPECT_THAT(labels(load().train), ElementsAre(2, 0, 1));
  EXPECT_THAT(load().label_names, IsEmpty());
  job.data.train_file = labelled("a.csv", {"2", "3", "1", "0"});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("line 3"), HasSubstr("set num_labels: 4")));
  job.data.train_file = labelled("a.csv", {"0.5"});
  EXPECT_THAT(refusal(), HasSubstr("not a class number"));
}

TEST_F(Pairs, OfOneGroupStayOnOneSideOfTheSplit) {
  std::string table = "query,passage,label\n";
  for (int i = 0; i < 60; ++i) table += fmt::format("q{},p{},1\n", i % 12, i);
  job.data.train_file = file("a.csv", table);
  job.pairs.group_column = "query";
  job.evaluation.eval_strategy = Strategy::kEpoch;
  job.data.validation_split_percentage = 25;
  for (const bool shuffle : {true, false}) {
    job.data.shuffle_split = shuffle;
    const Corpus corpus = load();
    ASSERT_EQ(corpus.validation->size(), 15);
    ASSERT_EQ(corpus.train->size(), 45);
    std::set<std::uint64_t> held;
    for (int i = 0; i < 15; ++i) held.insert(corpus.validation->at(i).group);
    EXPECT_EQ(held.size(), 3);
    for (int i = 0; i < 45; ++i) EXPECT_FALSE(held.contains(corpus.train->at(i).group));
  }
  EXPECT_EQ(texts(load().validation).back(), "q11p59");
  job.data.train_file = file("a.csv", "query,passage,label\nq,a,1\nq,b,0\n");
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr("single group")));
}

}  // namespace
}  // namespace lockstep
