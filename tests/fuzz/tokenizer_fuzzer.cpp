// Loads the files as a tokenizer, then encodes the preamble, saves the tokenizer and decodes.

#include <stdexcept>

#include "fuzz_input.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::testing {
namespace {

void check_cut(const Tokenizer& tokenizer, std::string_view text) {
  const std::size_t cut = tokenizer.next_safe_cut(text, text.size() / 2);
  std::vector<TokenId> ids = tokenizer.encode(text.substr(0, cut));
  std::ranges::copy(tokenizer.encode(text.substr(cut)), std::back_inserter(ids));
  if (ids != tokenizer.encode(text)) throw std::logic_error("a safe cut changes the ids");
}

void use_tokenizer(const FuzzInput& input) {
  const std::string_view text = input.preamble;
  Tokenizer tokenizer = Tokenizer::load(input.folder.path());
  const std::vector<TokenId> ids = tokenizer.encode_with_template(text);
  for (const TokenId id : ids) {
    if (id < 0 || id >= tokenizer.size()) throw std::logic_error("a token has no embedding");
  }
  std::ignore = tokenizer.encode_pair(text, "a b", 8);
  check_cut(tokenizer, text);
  tokenizer.set_token(TokenRole::kPad, "<|pad|>");
  // These two take a step per id, and one large id would use up the run's time.
  if (tokenizer.size() < 10'000) {
    std::ignore = tokenizer.fingerprint();
    std::ignore = tokenizer.files();
  }
  std::ignore = tokenizer.decode(ids, /*skip_special=*/false);
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::use_tokenizer);
}
