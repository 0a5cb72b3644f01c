#pragma once

#include <set>

#include "lockstep/text/detail/chat_template.h"
#include "lockstep/text/detail/token_span.h"

namespace lockstep {

struct ChatSequence {
  std::vector<TokenId> tokens;
  std::vector<TokenSpan> targets;
};

struct EncodedChat {
  std::vector<ChatSequence> sequences;
  /// What to warn of. Each completes "N records".
  std::set<std::string> doubts;
};

/// Each assistant turn from message `first_trained` on is a target once, up to its end-of-turn
/// token, after exactly the tokens of its prompt. A turn shares the sequence of the one before it
/// if that sequence starts its prompt. Throws InputError if the template refuses the chat.
EncodedChat encode_assistant_turns(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                   const Chat& chat, std::size_t first_trained);

/// The chat as one text, as TRL has it. All is a target but the prompt of `first_trained`.
EncodedChat encode_whole_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                              const Chat& chat, std::size_t first_trained);

}  // namespace lockstep
