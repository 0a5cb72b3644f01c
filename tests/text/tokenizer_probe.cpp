// Answers one JSON request on stdin about the tokenizer in a folder, or about `bytes`.

#include <iostream>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;

void change(Tokenizer& tokenizer, const Json& request) {
  for (const auto& [key, role] : {std::pair{"bos", TokenRole::kBos}, {"pad", TokenRole::kPad}}) {
    if (request.contains(key)) tokenizer.set_token(role, request[key]);
  }
  if (request.contains("special")) tokenizer.add_special_token(request["special"]);
  if (request.contains("type_ids")) tokenizer.set_passes_type_ids(request["type_ids"]);
  if (request.contains("limit")) tokenizer.set_model_max_length(request["limit"]);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json describe(const Tokenizer& tokenizer) {
  return {{"bos", or_null(tokenizer.token(TokenRole::kBos))},
          {"eos", or_null(tokenizer.token(TokenRole::kEos))},
          {"pad", or_null(tokenizer.token(TokenRole::kPad))},
          {"size", tokenizer.size()},
          {"limit", or_null(tokenizer.model_max_length())}};
}

/// The ids of each part, when the text is split wherever that is safe.
Json encode_in_parts(const Tokenizer& tokenizer, std::string_view text) {
  Json parts = Json::array();
  for (std::size_t begin = 0; begin < text.size();) {
    std::size_t gap = 0;
    const std::size_t size = tokenizer.next_safe_cut(text.substr(begin), 1, &gap);
    parts.push_back(tokenizer.encode(text.substr(begin, size)));
    begin += size + gap;
  }
  return parts;
}

Json encode_pair(const Tokenizer& tokenizer, const Json& pair) {
  const auto limit = pair[2].is_null() ? std::nullopt : std::optional(pair[2].get<std::int64_t>());
  const PairEncoding encoding =
      tokenizer.encode_pair(pair[0].get<std::string>(), pair[1].get<std::string>(), limit);
  return {encoding.ids, encoding.second_type_start, encoding.cut};
}

Json answer(const Tokenizer& tokenizer, Json& request) {
  Json reply = {{"facts", describe(tokenizer)}, {"fingerprint", tokenizer.fingerprint()}};
  for (const std::string text : request["texts"]) {
    reply["texts"].push_back(tokenizer.encode_with_template(text));
  }
  reply["passes_type_ids"] = tokenizer.passes_type_ids();
  for (const std::string text : request["cut"]) {
    reply["cut"].push_back(encode_in_parts(tokenizer, text));
  }
  for (const Json& pair : request["pairs"]) reply["pairs"].push_back(encode_pair(tokenizer, pair));
  for (const Json& ids : request["decode"]) {
    reply["decode"].push_back(
        tokenizer.decode(ids.get<std::vector<TokenId>>(), request.value("skip_special", false)));
  }
  // Texts too long to send: the ids of each file go into one beside it.
  for (const std::string file : request["files"]) {
    const std::vector<TokenId> ids = tokenizer.encode(read_file(file));
    File::create(file + ".ids").write(std::as_bytes(std::span(ids)));
  }
  if (request.contains("save")) {
    for (const auto& [name, content] : tokenizer.files()) {
      File::create(fs::path(request["save"].get<std::string>()) / name).write(content);
    }
  }
  return reply;
}

}  // namespace
}  // namespace lockstep

int main() try {
  using lockstep::Tokenizer;
  std::ios::sync_with_stdio(false);
  auto request = nlohmann::json::parse(std::cin);
  const std::string name = request["tokenizer"];
  Tokenizer tokenizer = name == "bytes" ? Tokenizer::bytes() : Tokenizer::load(name);
  lockstep::change(tokenizer, request);
  std::cout << lockstep::answer(tokenizer, request);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return lockstep::kExitFailed;
}
