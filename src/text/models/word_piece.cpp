#include <algorithm>
#include <string>

#include "../unicode/unicode.h"
#include "model.h"

namespace lockstep::text {
namespace {

class WordPiece {
 public:
  explicit WordPiece(const ModelData& data)
      : vocabulary_(data.vocabulary),
        prefix_(data.settings["continuing_subword_prefix"].text()),
        max_characters_(data.settings["max_input_chars_per_word"].index()) {
    const Spec name = data.settings["unk_token"];
    const auto unknown = vocabulary_.find(name.text());
    if (!unknown) name.fail(name.dump() + " is not in the vocabulary");
    unknown_ = *unknown;
  }

  void operator()(std::string_view word, std::vector<TokenId>& ids) const {
    const std::size_t before = ids.size();
    const auto characters = std::ssize(word) - std::ranges::count_if(word, is_continuation);
    if (characters <= max_characters_ && append_pieces(word, ids)) return;
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  /// Takes the longest known piece each time. False when some part has none.
  bool append_pieces(std::string_view word, std::vector<TokenId>& ids) const {
    std::string piece;
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      piece.assign(prefix).append(word.substr(0, character_start(word, vocabulary_.longest())));
      std::optional<TokenId> id;
      while (piece.size() > prefix.size()) {
        id = vocabulary_.find(piece);
        if (id) break;
        piece.resize(character_start(piece, piece.size() - 1));
      }
      if (!id) return false;
      ids.push_back(*id);
      word.remove_prefix(piece.size() - prefix.size());
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::int32_t max_characters_;
  TokenId unknown_;
};

}  // namespace

Model make_word_piece(const ModelData& data) { return WordPiece(data); }

}  // namespace lockstep::text
