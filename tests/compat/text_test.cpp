#include <lockstep/base/error.h>
#include <lockstep/text/tokenizer.h>

#include "support/datasets.h"
#include "support/folder.h"

namespace compat {
namespace {

TEST(Text, AByteIsItsOwnId) {
  Tokenizer tokenizer = Tokenizer::bytes();
  EXPECT_EQ(tokenizer.encode("H\u00e9"), (Ids{'H', 0xc3, 0xa9}));
  EXPECT_EQ(tokenizer.size(), 257);
  EXPECT_EQ(tokenizer.token(TokenRole::kEos), 256);
  EXPECT_FALSE(tokenizer.adds_bos());
  EXPECT_EQ(tokenizer.decode(Ids{'a', 256}, false), "a<|endoftext|>");
  EXPECT_EQ(tokenizer.decode(Ids{'a', 256, 0xff}, true), "a\ufffd");
  EXPECT_EQ(tokenizer.set_token(TokenRole::kPad, "<pad>"), 257);
  EXPECT_EQ(tokenizer.encode("a<pad>"), (Ids{'a', 257}));
}

TEST(Text, WordPiecesTakeBertsTemplates) {
  const Folder folder;
  folder.write_word_pieces();
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  EXPECT_EQ(tokenizer.encode("Cats fly"), (Ids{5, 7, 1}));
  EXPECT_EQ(tokenizer.encode_with_template("dog"), (Ids{2, 6, 3}));
  const PairEncoding pair = tokenizer.encode_pair("cats run", "dog", 6);
  EXPECT_EQ(pair.ids, (Ids{2, 5, 7, 3, 6, 3}));
  EXPECT_EQ(pair.second_type_start, 4);
  EXPECT_TRUE(pair.cut);
}

TEST(Text, ASavedTokenizerLoadsAsItWas) {
  Tokenizer tokenizer = Tokenizer::bytes();
  tokenizer.add_special_token("<mark>");
  const Folder folder;
  EXPECT_THROW(Tokenizer::load(folder.path()), InputError);
  for (const auto& [name, content] : tokenizer.files()) folder.write(name, content);
  const Tokenizer copy = Tokenizer::load(folder.path());
  EXPECT_EQ(copy.encode("<mark>b"), (Ids{257, 'b'}));
  EXPECT_EQ(copy.fingerprint(), tokenizer.fingerprint());
  EXPECT_NE(copy.fingerprint(), Tokenizer::bytes().fingerprint());
}

}  // namespace
}  // namespace compat
