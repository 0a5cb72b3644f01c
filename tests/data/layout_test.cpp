#include "corpus_fixture.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/data/sampler.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;

/// A sequence for each word of a line. Its targets are its occurrences of one letter.
data::Layout word_layout(char target) {
  const auto make_encoder = [target](const data::EncoderContext& context) {
    const auto encode = [=](const data::Record& record, const auto& /*file*/) {
      data::EncodedExample example;
      std::istringstream words(record.cells[0]);
      for (std::string word; words >> word;) {
        auto& sequence = example.sequences.emplace_back(context.tokenizer->encode(word));
        for (std::int32_t i = 0; i < std::ssize(word); ++i) {
          if (word[i] == target) sequence.targets.push_back({i, i + 1});
        }
      }
      return example;
    };
    return data::Encoder{
        .encode = encode, .fingerprint = {target}, .max_length = context.model_limit};
  };
  return {.name = "words",
          .columns = {{"text_column", ""}},
          .make_encoder = make_encoder,
          .plain_text = data::PlainText::kLines};
}

class OwnLayout : public testing::CorpusFixture {
 protected:
  Corpus load_words(char target) {
    return data::load_corpus(
        job, [&](const Job&) { return word_layout(target); }, tokenizer, options);
  }
};

TEST_F(OwnLayout, KeepsEachExamplesSequencesAndSpansAcrossBatches) {
  constexpr std::int64_t kRepeats = 5000;  // More than one worker's batch.
  std::string text;
  for (std::int64_t i = 0; i < kRepeats; ++i) text += "banana split llama\nsofa\ncat\n";
  job.data.train_file = file("words.txt", text);
  options.threads = 2;
  const auto dataset = load_words('a').train;
  ASSERT_EQ(dataset->size(), 3 * kRepeats);
  EXPECT_EQ(dataset->totals().tokens, (16 + 4 + 3) * kRepeats);
  EXPECT_EQ(dataset->totals().longest, 16);

  for (const std::int64_t first : {std::int64_t{0}, dataset->size() - 3}) {
    const std::vector<Sequence> words = sequences_of(dataset->at(first));
    ASSERT_EQ(words.size(), 3);
    EXPECT_EQ(tokenizer.decode(words[2].tokens, false), "llama");
    EXPECT_THAT(words[0].targets, ElementsAre(TokenSpan{1, 2}, TokenSpan{3, 4}, TokenSpan{5, 6}));
    EXPECT_THAT(words[1].targets, ElementsAre());
    EXPECT_THAT(words[2].targets, ElementsAre(TokenSpan{2, 3}, TokenSpan{4, 5}));
    EXPECT_THAT(sequences_of(dataset->at(first + 1))[0].targets, ElementsAre(TokenSpan{3, 4}));
    EXPECT_THAT(sequences_of(dataset->at(first + 2))[0].targets, ElementsAre(TokenSpan{1, 2}));
  }
  const StepShare share =
      DistributedSampler(*dataset, {.global_batch_size = 3, .shuffle = false}, 2).share(0, 0);
  EXPECT_EQ(share.tokens, 16 + 4 + 3);
  EXPECT_EQ(share.targets, 5 + 1 + 1);
  EXPECT_THAT(share.micro_batches, ElementsAre(ElementsAre(0)));
}

TEST_F(OwnLayout, ARecordWithoutTargetsIsSkipped) {
  job.data.train_file = file("words.txt", "split it\nsofa\n");
  const Corpus corpus = load_words('a');
  EXPECT_THAT(texts(corpus.train), ElementsAre("sofa"));
  EXPECT_EQ(corpus.skipped, 1);
}

TEST_F(OwnLayout, AnEncodersMistakeIsRefusedWithItsLine) {
  options.model_limit = 5;
  // Token 0 as a target, and a sequence that the model cannot take.
  for (const char* text : {"sofa\napple\n", "sofa\nbanana\n"}) {
    job.data.train_file = file("words.txt", text);
    EXPECT_THAT([&] { load_words('a'); },
                ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("line 2: the encoder")));
  }
}

TEST_F(OwnLayout, TheEncodersFingerprintKeysTheCache) {
  job.data.train_file = file("words.txt", "xab xab\n");
  options.cache_dir = scratch.path() / "cache";
  const Corpus first = load_words('a');
  const Corpus other = load_words('b');
  EXPECT_FALSE(other.reused_cache);
  EXPECT_NE(other.fingerprints, first.fingerprints);
  EXPECT_TRUE(load_words('a').reused_cache);
}

class BlockStart : public testing::CorpusFixture {
 protected:
  BlockStart() { options.cache_dir = scratch.path() / "cache"; }

  /// Running text, in blocks that start with `^`.
  Corpus load_blocks(const std::string& text, std::int64_t size) {
    job.data.train_file = file("a.txt", text);
    const auto make_encoder = [size](const data::EncoderContext& /*context*/) {
      return data::Encoder{.max_length = size, .blocks = true, .block_start = '^'};
    };
    const data::Layout layout{.columns = {{"text_column", ""}},
                              .make_encoder = make_encoder,
                              .plain_text = data::PlainText::kStream};
    return data::load_corpus(
        job, [&](const Job&) -> const data::Layout& { return layout; }, tokenizer, options);
  }
};

TEST_F(BlockStart, TakesAPlaceInEachBlockAndIsNoTarget) {
  const auto blocks = load_blocks("abcdefg", 4).train;
  EXPECT_THAT(texts(blocks), ElementsAre("^abc", "^def", "^g"));
  EXPECT_EQ(blocks->totals().tokens, 10);
  EXPECT_EQ(blocks->totals().longest, 4);
  EXPECT_THAT(sequences_of(blocks->at(1))[0].targets, ElementsAre(TokenSpan{1, 4}));
  EXPECT_EQ(DistributedSampler(*blocks, {.global_batch_size = 3}, 1).share(0, 0).targets, 7);
  EXPECT_THAT(texts(load_blocks("abcdefg", 8).train), ElementsAre("^abcdefg"));
}

TEST_F(BlockStart, IsNotDoubled) {
  EXPECT_THAT(texts(load_blocks("^abc^d^ef", 4).train), ElementsAre("^abc", "^d^e", "^f"));
}

TEST_F(BlockStart, KeepsItsPlaceAcrossBatches) {
  std::string text;
  for (int i = 0; i < 60'000; ++i) text += fmt::format("{} ", i);
  options.threads = 2;
  const auto blocks = load_blocks(text, 1000).train;
  ASSERT_EQ(blocks->size(), (text.size() + 998) / 999);
  for (std::int64_t i = 0; i < blocks->size(); ++i) {
    ASSERT_EQ(tokenizer.decode(blocks->at(i).tokens, false), "^" + text.substr(999 * i, 999));
  }
}

}  // namespace
}  // namespace lockstep
