#pragma once

#include "lockstep/text/detail/chat_template.h"

namespace lockstep {

/// An assistant's turn as it would be served.
struct ServedTurn {
  /// What the model is shown: the earlier messages and the generation prompt.
  std::string prompt;
  /// What it should write, with its end-of-turn token last.
  std::string answer;
  /// Completes "N records", if the answer is not all that the chat and the template say.
  std::string doubt;
};

/// For the chat's last message, given the prompt that the ones before it render to.
ServedTurn serve_turn(const ChatTemplate& chat_template, const Chat& chat, std::string prompt);

}  // namespace lockstep
