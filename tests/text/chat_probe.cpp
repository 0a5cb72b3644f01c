// Encodes chats with templates. The input has `tokenizer` (a folder), `templates` and `chats`, each
// chat as a JSON text. The output has a line for each template.

#include <iostream>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/text/detail/chat_encoding.h"

namespace lockstep {
namespace {

using nlohmann::json;

json encode_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                 const std::string& text) try {
  const jinja::Value given = jinja::Value::parse_json(text).value();
  Chat chat{*given.find("messages")->list()};
  if (const jinja::Value* tools = given.find("tools")) chat.tools = *tools;
  if (const jinja::Value* kwargs = given.find("kwargs")) chat.kwargs = *kwargs->dict();
  const EncodedChat encoded = encode_assistant_turns(chat_template, tokenizer, chat, 0);
  json sequences = json::array();
  for (const auto& [tokens, targets] : encoded.sequences) {
    json spans = json::array();
    for (const TokenSpan span : targets) spans.push_back({span.begin, span.end});
    sequences.push_back({{"ids", tokens}, {"spans", spans}});
  }
  return {{"sequences", sequences}, {"doubts", encoded.doubts}};
} catch (const InputError& error) {
  return {{"error", error.what()}};
}

void encode_all(const json& input) {
  Tokenizer tokenizer = Tokenizer::load(input.at("tokenizer").get<std::string>());
  const std::vector stop_tokens = {tokenizer.named_tokens().at("eos_token")};
  for (const std::string source : input.at("templates")) {
    tokenizer.set_chat_templates({{"default", source}});
    const ChatTemplate chat_template(tokenizer, "template", {}, stop_tokens);
    json chats = json::array();
    for (const std::string chat : input.at("chats"))
      chats.push_back(encode_chat(chat_template, tokenizer, chat));
    const TurnEnds& ends = chat_template.ends();
    std::cout << json{{"ends", {ends.answer, ends.tool_call}}, {"chats", chats}} << '\n';
  }
}

}  // namespace
}  // namespace lockstep

int main() try {
  lockstep::encode_all(nlohmann::json::parse(std::cin));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
