#pragma once

#include "answer_encoder.h"

namespace lockstep::data {

Layout messages_layout(const std::string& column, const AnswerSettings& settings);
/// Two columns, of texts or of messages.
Layout completion_layout(const std::string& prompt, const std::string& completion,
                         const AnswerSettings& settings);
Layout alpaca_layout(const AnswerSettings& settings);
/// `input_ids`, with or without `labels`.
Layout token_layout(const AnswerSettings& settings);
/// Each example is the chosen answer's sequence, then the rejected one's.
Layout preference_layout(const PreferenceSettings& columns, const AnswerSettings& settings);

}  // namespace lockstep::data
