#include "model_files.h"

#include <simdjson.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "../unicode/unicode.h"
#include "file_limits.h"
#include "lockstep/base/detail/decoding.h"
#include "lockstep/base/detail/sentencepiece_files.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"

namespace lockstep::text {
namespace {

namespace dom = simdjson::dom;

std::string read_at_most(const fs::path& path, std::size_t max_bytes) {
  if (File::open(path).size() > max_bytes) {
    throw InputError("{} is over the limit of {} MiB", path.string(), max_bytes / kMebibyte);
  }
  return read_file(path);
}

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

std::vector<std::string_view> lines_of(std::string_view text, const fs::path& path) {
  if (std::cmp_greater(std::ranges::count(text, '\n'), kMaxTokens)) {
    throw InputError("{} is over the limit of {} lines", path.string(), kMaxTokens);
  }
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line);
  }
  return lines;
}

/// Runs `read` on the file's top-level object, and names the file if a type is wrong.
template <class Read>
auto read_json(const fs::path& path, Read read) {
  dom::parser parser;
  dom::object root;
  const auto error = parser.parse(read_text(path, kMaxTableFileBytes)).get(root);
  if (error == simdjson::DEPTH_ERROR) {
    throw InputError("{}: nested more than {} deep", path.string(), kMaxNesting);
  }
  if (error != simdjson::SUCCESS) {
    throw InputError("{} is not a whole JSON object ({}); fetch it again", path.string(),
                     simdjson::error_message(error));
  }
  try {
    return read(root);
  } catch (const simdjson::simdjson_error& wrong) {
    throw InputError("{}: cannot read the model's vocab or merges: {}", path.string(),
                     wrong.what());
  }
}

void add_token(Vocabulary& vocabulary, std::string_view token, std::int64_t id,
               const fs::path& path) {
  if (token.size() > kMaxTokenBytes) {
    throw InputError("{}: the token with id {} is over the limit of {} bytes", path.string(), id,
                     kMaxTokenBytes);
  }
  if (id < 0 || std::cmp_greater_equal(id, kMaxTokens)) {
    throw InputError("{}: the id {} of \"{}\" is not between 0 and {}", path.string(), id, token,
                     kMaxTokens - 1);
  }
  if (!vocabulary.add(token, static_cast<TokenId>(id))) {
    throw InputError("{}: \"{}\" has the id {} of another token", path.string(), token, id);
  }
}

Vocabulary read_ids(dom::object tokens, const fs::path& path) {
  Vocabulary vocabulary(std::min(tokens.size(), kMaxTokens));
  for (const auto [token, id] : tokens) add_token(vocabulary, token, id.get_int64(), path);
  return vocabulary;
}

void read_scored_tokens(dom::array tokens, const fs::path& path, ModelData& model) {
  model.vocabulary = Vocabulary(std::min(tokens.size(), kMaxTokens));
  for (const dom::element entry : tokens) {
    add_token(model.vocabulary, entry.at(0).get_string(), std::ssize(model.scores), path);
    model.scores.push_back(entry.at(1).get_double());
  }
}

std::optional<Merge> find_merge(const Vocabulary& vocabulary, std::string_view left,
                                std::string_view right) {
  const auto left_id = vocabulary.find(left);
  const auto right_id = vocabulary.find(right);
  const auto merged = vocabulary.find(std::string(left).append(right));
  if (!left_id || !right_id || !merged) return std::nullopt;
  return Merge{.left = *left_id, .right = *right_id, .merged = *merged};
}

std::optional<Merge> find_merge(const Vocabulary& vocabulary, std::string_view line) {
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  return find_merge(vocabulary, line.substr(0, space), line.substr(space + 1));
}

constexpr std::string_view kBadMerge = "is not two tokens of the vocabulary that make a third";

std::vector<Merge> read_merges(dom::array entries, const Vocabulary& vocabulary,
                               const fs::path& path) {
  std::vector<Merge> merges;
  for (const dom::element entry : entries) {
    const auto merge = entry.is_string() ? find_merge(vocabulary, entry.get_string())
                                         : find_merge(vocabulary, entry.at(0).get_string(),
                                                      entry.at(1).get_string());
    if (!merge) {
      throw InputError("{}: model.merges[{}]: {} {}", path.string(), merges.size(),
                       simdjson::minify(entry), kBadMerge);
    }
    merges.push_back(*merge);
  }
  return merges;
}

/// The object as JSON text, without the model's tables.
std::string without_tables(dom::object object) {
  std::string json = "{";
  for (const auto [key, value] : object) {
    // No key that is read needs an escape.
    const bool plain = std::ranges::none_of(key, [](char c) { return c == '"' || c == '\\'; });
    if (!plain || key == "vocab" || key == "merges") continue;
    const bool is_model = key == "model" && value.is_object();
    json += fmt::format("{}\"{}\":{}", json.size() > 1 ? "," : "", key,
                        is_model ? without_tables(value.get_object()) : simdjson::minify(value));
  }
  return json + "}";
}

// Old files name no type.
ModelKind kind_of(const Spec& settings, bool has_merges) {
  const std::string type = settings["type"].text_or(
      has_merges ? "BPE" : (settings.has("max_input_chars_per_word") ? "WordPiece" : "Unigram"));
  if (type == "BPE") return ModelKind::kBpe;
  if (type == "WordPiece") return ModelKind::kWordPiece;
  if (type != "Unigram") settings["type"].refuse();
  return ModelKind::kUnigram;
}

}  // namespace

std::string read_text(const fs::path& path, std::size_t max_bytes) {
  std::string text = read_at_most(path, max_bytes);
  if (is_lfs_pointer(text)) {
    throw InputError("{} is a Git LFS pointer; run `git lfs pull` in its folder", path.string());
  }
  if (!simdjson::validate_utf8(text)) throw InputError("{} is not UTF-8", path.string());
  text.erase(0, mark_length(text));
  return text;
}

Spec read_if_present(const fs::path& path) {
  return fs::exists(path) ? Spec::parse(read_text(path, kMaxSettingsBytes), path.string()) : Spec();
}

Spec read_tokenizer_json(const fs::path& path, ModelData& model) {
  return read_json(path, [&](dom::object root) {
    Spec file = Spec::parse(without_tables(root), path.string());
    const dom::object tables = root["model"];
    model.settings = file["model"];
    model.kind = kind_of(model.settings, tables["merges"].error() == simdjson::SUCCESS);
    if (model.kind == ModelKind::kUnigram) {
      read_scored_tokens(tables["vocab"], path, model);
    } else {
      model.vocabulary = read_ids(tables["vocab"], path);
    }
    if (model.kind == ModelKind::kBpe) {
      model.merges = read_merges(tables["merges"], model.vocabulary, path);
    }
    return file;
  });
}

Vocabulary read_vocab_json(const fs::path& path) {
  return read_json(path, [&](dom::object root) { return read_ids(root, path); });
}

Vocabulary read_vocab_txt(const fs::path& path) {
  const std::string text = read_text(path, kMaxTableFileBytes);
  const std::vector<std::string_view> lines = lines_of(text, path);
  Vocabulary vocabulary(lines.size());
  for (const std::string_view line : lines) {
    add_token(vocabulary, trim_right(line), vocabulary.end(), path);
  }
  return vocabulary;
}

std::vector<Merge> read_merges_txt(const fs::path& path, const Vocabulary& vocabulary) {
  const std::string text = read_text(path, kMaxTableFileBytes);
  std::vector<Merge> merges;
  std::size_t number = 0;
  for (const std::string_view line : lines_of(text, path)) {
    ++number;
    if (line.empty() || line.starts_with("#version")) continue;
    const auto merge = find_merge(vocabulary, line);
    if (!merge) throw InputError("{}:{}: \"{}\" {}", path.string(), number, line, kBadMerge);
    merges.push_back(*merge);
  }
  return merges;
}

std::map<std::string, std::string> read_sentencepiece_files(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const char* name : kSentencePieceFiles) {
    const fs::path path = folder / name;
    if (!fs::is_regular_file(path)) continue;
    std::string bytes = read_at_most(path, kMaxTableFileBytes);
    if (is_lfs_pointer(bytes)) {
      spdlog::warn("{} is a Git LFS pointer, so it is not saved with the model", path.string());
    } else {
      files[name] = std::move(bytes);
    }
  }
  return files;
}

}  // namespace lockstep::text
