#include "lockstep/text/detail/chat_encoding.h"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "served_turn.h"

namespace lockstep {
namespace {

using Ids = std::vector<TokenId>;

bool has_prefix(std::span<const TokenId> ids, std::span<const TokenId> prefix) {
  return std::ranges::mismatch(ids, prefix).in2 == prefix.end();
}

/// Encodes a text that grows, without going back further than its last added token.
class GrowingText {
 public:
  explicit GrowingText(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  const Ids& encode(std::string text) {
    if (!text.starts_with(text_) || !encode_from_last_added_token(text))
      ids_ = tokenizer_->encode(text);
    text_ = std::move(text);
    return ids_;
  }

 private:
  bool encode_from_last_added_token(std::string_view text) {
    for (std::size_t kept = ids_.size(); kept-- > 0;) {
      const std::optional<AddedTokenInfo> token = tokenizer_->added_token(ids_[kept]);
      if (!token) continue;
      const std::size_t at = text_.rfind(token->content);
      // The unknown token can stand for other text.
      const auto unknown = tokenizer_->named_tokens().find("unk_token");
      const bool may_stand_in =
          unknown != tokenizer_->named_tokens().end() && unknown->second == token->content;
      if (!token->restarts || may_stand_in || at == std::string::npos) return false;
      const Ids rest = tokenizer_->encode(text.substr(at));
      ids_.resize(kept);
      ids_.insert(ids_.end(), rest.begin(), rest.end());
      return true;
    }
    return false;
  }

  const Tokenizer* tokenizer_;
  std::string text_;
  Ids ids_;
};

/// The tokens of a text that goes on from another, so without the space that SentencePiece
/// prepends.
Ids encode_continuation(const Tokenizer& tokenizer, const std::string& text) {
  const std::string mergeless = "\x01";
  const Ids before = tokenizer.encode(mergeless);
  Ids ids = tokenizer.encode(mergeless + text);
  if (!has_prefix(ids, before)) return tokenizer.encode(text);
  ids.erase(ids.begin(), ids.begin() + std::ssize(before));
  return ids;
}

void note_special_tokens(const jinja::Value& value, const Tokenizer& tokenizer, EncodedChat& chat) {
  if (const std::string* text = value.string()) {
    for (const AddedTokenInfo& token : tokenizer.added_tokens_in(*text)) {
      // Reasoning data holds these on purpose.
      if (!token.special || token.content.ends_with("think>")) continue;
      chat.doubts.insert(fmt::format(
          "have the text {:?} inside a message, which becomes that special token", token.content));
    }
  } else if (const jinja::Value::List* items = value.list()) {
    for (const jinja::Value& item : *items) note_special_tokens(item, tokenizer, chat);
  } else if (const jinja::Value::Dict* entries = value.dict()) {
    for (const auto& [key, item] : *entries) note_special_tokens(item, tokenizer, chat);
  }
}

bool is_trained(const jinja::Value& message) {
  // OpenAI's fine-tuning files mark a turn that is only context with a weight of 0.
  return role_of(message) == "assistant" &&
         (message.find("weight") == nullptr || has_field(message, "weight"));
}

/// Empty for a greeting before the user's first message, if no server could be asked for it.
std::string prompt_of(const ChatTemplate& chat_template, const Chat& before) try {
  return before.messages.empty() ? ""
                                 : chat_template.render(before, /*add_generation_prompt=*/true);
} catch (const InputError&) {
  if (std::ranges::count(before.messages, "user", role_of) > 0) throw;
  return "";
}

}  // namespace

EncodedChat encode_assistant_turns(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                   const Chat& chat, std::size_t first_trained) {
  EncodedChat encoded;
  for (const jinja::Value& message : chat.messages)
    note_special_tokens(message, tokenizer, encoded);
  GrowingText text(tokenizer);
  for (std::size_t i = first_trained; i < chat.messages.size(); ++i) {
    if (!is_trained(chat.messages[i])) continue;
    std::string prompt = prompt_of(chat_template, chat.first(i));
    Ids ids = text.encode(prompt);
    if (ids.empty()) {
      encoded.doubts.insert(
          "start with an assistant's turn, which has no prompt and is not trained");
      continue;
    }
    ServedTurn turn = serve_turn(chat_template, chat.first(i + 1), std::move(prompt));
    if (!turn.doubt.empty()) encoded.doubts.insert(std::move(turn.doubt));
    if (encoded.sequences.empty() || !has_prefix(ids, encoded.sequences.back().tokens))
      encoded.sequences.emplace_back();

    const auto begin = static_cast<std::int32_t>(ids.size());
    if (const Ids& joined = text.encode(turn.prompt + turn.answer); has_prefix(joined, ids)) {
      ids = joined;
    } else {
      // A token would span the boundary, but the served prompt ends there.
      std::ranges::copy(encode_continuation(tokenizer, turn.answer), std::back_inserter(ids));
    }
    encoded.sequences.back().targets.push_back({begin, static_cast<std::int32_t>(ids.size())});
    encoded.sequences.back().tokens = std::move(ids);
  }
  return encoded;
}

EncodedChat encode_whole_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                              const Chat& chat, std::size_t first_trained) {
  EncodedChat encoded;
  for (const jinja::Value& message : chat.messages)
    note_special_tokens(message, tokenizer, encoded);
  Ids ids = tokenizer.encode(chat_template.render(chat, /*add_generation_prompt=*/false));
  const Ids prompt = tokenizer.encode(prompt_of(chat_template, chat.first(first_trained)));
  if (!has_prefix(ids, prompt)) {
    encoded.doubts.insert(
        "do not start with the tokens of their own prompt; assistant_only_loss trains on those");
  }
  const auto shared = std::ranges::mismatch(ids, prompt).in1 - ids.begin();
  const TokenSpan targets{std::max(1, static_cast<std::int32_t>(shared)),
                          static_cast<std::int32_t>(ids.size())};
  if (targets.size() > 0) encoded.sequences.push_back({std::move(ids), {targets}});
  return encoded;
}

}  // namespace lockstep
