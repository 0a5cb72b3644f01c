#pragma once

#include "lockstep/text/detail/chat_template.h"

namespace lockstep {

/// Found by rendering a few small chats. Where a template marks no end, it is the EOS token.
TurnEnds find_turn_ends(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                        std::span<const std::string> stop_tokens);

}  // namespace lockstep
