#include "column_words.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

namespace lockstep::data {
namespace {

/// In lower case.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  unsigned char before = 0;
  for (const unsigned char c : name) {
    if (std::isalpha(c) == 0 || (std::isupper(c) != 0 && std::islower(before) != 0))
      words.emplace_back();
    if (std::isalpha(c) != 0) words.back() += static_cast<char>(std::tolower(c));
    before = c;
  }
  return words;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> wanted) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::find_first_of(words, wanted) != words.end();
}

}  // namespace

bool names_ids(std::string_view name) {
  return has_word(name, {"id", "ids", "idx", "index", "indices", "qid", "pid", "pids", "docid",
                         "docids", "uid", "uuid"});
}

bool names_metadata(std::string_view name) {
  return has_word(name, {"score", "scores", "rank", "ranks", "num", "count", "is", "has", "type",
                         "label", "labels"});
}

bool names_negatives(std::string_view name) {
  return has_word(name, {"neg", "negs", "negative", "negatives", "hardneg", "hardnegative",
                         "hardnegatives"}) &&
         !names_ids(name) && !names_metadata(name);
}

bool names_positives(std::string_view name) {
  return has_word(name, {"pos", "positive", "positives"});
}

}  // namespace lockstep::data
