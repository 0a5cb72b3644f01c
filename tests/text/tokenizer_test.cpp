#include "lockstep/text/tokenizer.h"

#include <gmock/gmock.h>

#include <thread>

#include "support/scratch.h"

namespace lockstep {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using Files = std::map<std::string, std::string>;

Tokenizer load(const Files& files) {
  const testing::Scratch scratch;
  for (const auto& [name, content] : files) scratch.write(name, content);
  return Tokenizer::load(scratch.path());
}

Files small_bpe() {
  return {{"vocab.json", R"({"a": 0, "Ġ": 1, "aa": 2, "aaaa": 3, "ĠĠ": 4})"},
          {"merges.txt", "#version: 0.2\r\na a\r\naa aa\r\nĠ Ġ\r\n"}};
}

Files small_word_piece() { return {{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##a\n"}}; }

Files with_file(Files files, const std::string& name, const std::string& content) {
  files[name] = content;
  return files;
}

Files with_model(const std::string& model, const std::string& more = "") {
  return {{"tokenizer.json", "{" + more + R"("model": {)" + model + "}}"}};
}

Files with_step(const std::string& step) {
  return with_model(R"("vocab": {"a": 0}, "merges": [])", step + ",");
}

TEST(Tokenizer, RefusesWhatItCannotReadByName) {
  const std::vector<std::pair<Files, std::string>> cases = {
      {{}, "has no tokenizer.json"},
      {{{"tokenizer.json", R"({"model": {"vo)"}}, "tokenizer.json is not a whole JSON object"},
      {{{"tokenizer.json", "version https://git-lfs"}}, "Git LFS pointer"},
      {{{"vocab.json", "{}"}}, "merges.txt"},
      {{{"vocab.txt", "a\n"}}, R"("[UNK]" is not in the vocabulary)"},
      {{{"vocab.txt", "\xE4\n"}}, "vocab.txt is not UTF-8"},
      {with_file(small_bpe(), "merges.txt", "a a\na b\n"), R"(merges.txt:2: "a b")"},
      {with_file(small_bpe(), "vocab.json", R"({"a": -1})"), R"(the id -1 of "a")"},
      {with_file(small_bpe(), "vocab.json", R"({"a": 0, "b": 0})"), "of another token"},
      {with_file(small_bpe(), "vocab.json", R"({"a": "0"})"), "vocab.json: cannot read"},
      {with_file(small_bpe(), "tokenizer_config.json", "{"), "tokenizer_config.json is not valid"},
      {with_file(small_bpe(), "tokenizer_config.json", R"({"eos_token": 3})"),
       "eos_token: expected a string"},
      {with_file(small_bpe(), "tokenizer_config.json",
                 R"({"added_tokens_decoder": {"12abc": {"content": "b"}}})"),
       "the key is not an id"},
      {with_file(small_word_piece(), "tokenizer_config.json",
                 R"({"tokenizer_class": "BertJapaneseTokenizer"})"),
       "BertJapaneseTokenizer"},
      {with_model(R"("type": "WordLevel", "vocab": {})"), R"(model.type: "WordLevel" is not)"},
      {with_model(R"("vocab": {}, "merges": [], "dropout": 0.1)"), "model.dropout"},
      {with_model(R"("vocab": [], "byte_fallback": true)"), "model.byte_fallback"},
      {{{"tokenizer.model", ""}}, "save_pretrained"},
      {{{"spiece.model", ""}}, "save_pretrained"},
      {with_step(R"("normalizer": {"type": "Strip"}, "pre_tokenizer":
                    {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"})"),
       R"("first" is not supported after another step)"},
      {with_model(R"("vocab": {}, "merges": [], "end_of_word_suffix": "_")"), "end_of_word_suffix"},
      {with_model(R"("vocab": [], "unk_id": 0)"), "model.unk_id"},
      {with_step(R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]})"),
       R"(normalizer.normalizers[0].type: "Nmt" is not supported)"},
      {with_step(R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "ALQCAAAA"})"),
       "the table is truncated"},
      {with_step(R"("normalizer": {"type": "Replace", "pattern": {"Regex": "("}, "content": ""})"),
       "normalizer.pattern: cannot compile"},
      {with_step(R"("pre_tokenizer": {"type": "UnicodeScripts"})"), "UnicodeScripts"},
      {with_step(R"("post_processor": {"type": "Novel"})"), "Novel"},
      {with_step(
           R"("post_processor": {"type": "BertProcessing", "cls": ["a", 0], "sep": ["b", 7]})"),
       "no token has the id 7"},
  };
  for (const auto& [files, message] : cases) {
    EXPECT_THAT([&] { load(files); }, ThrowsMessage<InputError>(HasSubstr(message)));
  }
}

TEST(Tokenizer, LimitsTheStepsOfAPostProcessor) {
  const auto with_steps = [](int count) {
    const std::string step = R"({"type": "ByteLevel"})";
    std::string steps = step;
    for (int i = 1; i < count; ++i) steps += "," + step;
    return with_step(R"("post_processor": {"type": "Sequence", "processors": [)" + steps + "]}");
  };
  EXPECT_THAT(load(with_steps(64)).encode("a"), ElementsAre(0));
  EXPECT_THAT([&] { load(with_steps(65)); },
              ThrowsMessage<InputError>(HasSubstr("over the limit of 64 steps")));
}

TEST(Tokenizer, RefusesBadArguments) {
  Tokenizer tokenizer = load(small_word_piece());
  EXPECT_THROW(std::ignore = tokenizer.encode("a\xF0"), InputError);
  EXPECT_THAT([&] { std::ignore = tokenizer.encode_pair("a", "a", 2); },
              ThrowsMessage<InputError>(HasSubstr("max_length 2 is less than the 3 special")));
  EXPECT_THROW(std::ignore = tokenizer.decode({}, false), InputError);
  EXPECT_THROW(tokenizer.add_special_token(""), InputError);
}

TEST(Tokenizer, AnEndTokenOutsideTheVocabularyGetsTheNextId) {
  const Tokenizer tokenizer = load(small_bpe());
  EXPECT_EQ(tokenizer.token(TokenRole::kEos), 5);
  EXPECT_EQ(tokenizer.token(TokenRole::kPad), std::nullopt);
  EXPECT_EQ(tokenizer.size(), 6);
  EXPECT_THAT(tokenizer.encode("aaa<|endoftext|>"), ElementsAre(2, 0, 5));
}

TEST(Tokenizer, AddsATokenOnce) {
  Tokenizer tokenizer = Tokenizer::bytes();
  EXPECT_EQ(tokenizer.set_token(TokenRole::kPad, "<ü>"), 257);
  EXPECT_EQ(tokenizer.add_special_token("<ü>"), 257);
  EXPECT_EQ(tokenizer.size(), 258);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a<ü>b"), false), "a<ü>b");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a<ü>b"), true), "ab");
}

TEST(Tokenizer, TellsWhetherItsPostProcessorAddsTheBosToken) {
  EXPECT_FALSE(load(small_bpe()).adds_bos());
  EXPECT_FALSE(load(small_word_piece()).adds_bos());
  EXPECT_TRUE(
      load(with_file(small_bpe(), "config.json", R"({"model_type": "roberta"})")).adds_bos());
}

TEST(Tokenizer, FingerprintChangesWithWhatDecidesTheIds) {
  Tokenizer tokenizer = load(small_bpe());
  const std::string original = tokenizer.fingerprint();
  EXPECT_NE(load(with_file(small_bpe(), "merges.txt", "a a\n")).fingerprint(), original);
  const std::string spaced = R"({"add_prefix_space": true})";
  EXPECT_NE(load(with_file(small_bpe(), "tokenizer_config.json", spaced)).fingerprint(), original);
  tokenizer.set_model_max_length(7);
  EXPECT_EQ(tokenizer.fingerprint(), original);
  tokenizer.add_special_token("aa");
  const std::string with_token = tokenizer.fingerprint();
  EXPECT_NE(with_token, original);
  tokenizer.set_token(TokenRole::kEos, "aa");
  EXPECT_NE(tokenizer.fingerprint(), with_token);
}

TEST(Tokenizer, EncodesHugeWordsAndRuns) {
  constexpr std::size_t kSize = 1U << 20U;
  const std::string word(kSize, 'a');
  const Tokenizer bpe = load(small_bpe());
  EXPECT_TRUE(bpe.encode(word) == std::vector<TokenId>(kSize / 4, 3));
  EXPECT_EQ(bpe.encode(std::string(kSize + 1, ' ') + "a").size(), (kSize / 2) + 2);
  const Tokenizer unigram = load(with_model(R"("vocab": [["?", 0], ["aa", -1]], "unk_id": 0)"));
  EXPECT_TRUE(unigram.encode(word) == std::vector<TokenId>(kSize / 2, 1));
  const Tokenizer word_piece = load(small_word_piece());
  EXPECT_THAT(word_piece.encode(word), ElementsAre(1));
  std::string marks = "a";
  while (marks.size() < kSize) marks += "\u0301\u0323";
  EXPECT_THAT(word_piece.encode(marks), ElementsAre(5));
}

TEST(Tokenizer, MatchesAPatternThatOutgrowsTheJitStack) {
  const Tokenizer tokenizer = load(with_step(
      R"("normalizer": {"type": "Replace", "pattern": {"Regex": "(b|cd)+"}, "content": "a"})"));
  EXPECT_THAT(tokenizer.encode(std::string(100'000, 'b')), ElementsAre(0));
}

TEST(Tokenizer, SplitsBeforeWhitespaceAndOutsideAddedTokens) {
  Tokenizer tokenizer = Tokenizer::bytes();
  tokenizer.add_special_token("<a b>");
  EXPECT_EQ(tokenizer.next_safe_cut("one\r\ntwo", 1), 3);
  EXPECT_EQ(tokenizer.next_safe_cut("<a b>c d", 0), 6);
  EXPECT_EQ(tokenizer.next_safe_cut("unbroken", 2), 8);
  EXPECT_EQ(tokenizer.next_safe_cut("a b", 99), 3);
}

TEST(Tokenizer, DropsASpaceAtASplitOnlyWhenGivenAGap) {
  const Tokenizer tokenizer = load(with_model(
      R"("vocab": {"?": 0, "▁": 1}, "merges": [], "unk_token": "?")",
      R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
         {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},)"));
  EXPECT_EQ(tokenizer.next_safe_cut("one two", 1), 7);
  std::size_t gap = 0;
  EXPECT_EQ(tokenizer.next_safe_cut("one two", 1, &gap), 3);
  EXPECT_EQ(gap, 1);
}

TEST(Tokenizer, ThreadsShareOneTokenizer) {
  std::string text;
  for (int i = 0; i < 20'000; ++i) text += std::to_string(i) + " ";
  const Tokenizer tokenizer = Tokenizer::bytes();
  const std::vector<TokenId> expected(text.begin(), text.end());
  std::vector<int> agreed(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(agreed.size());
    for (int& result : agreed) {
      threads.emplace_back([&] { result = tokenizer.encode(text) == expected ? 1 : 0; });
    }
  }
  EXPECT_THAT(agreed, Each(1));
}

}  // namespace
}  // namespace lockstep
