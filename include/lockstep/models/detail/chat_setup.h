#pragma once

#include "lockstep/models/source.h"

namespace lockstep {

/// Sets `source.chat`, and makes the model stop where the template ends a turn. For a model that
/// will be trained, an end token that the tokenizer lacks is added. Throws InputError without a
/// template; `reason` starts that message.
void use_chat_template(ModelSource& source, const Job& job, bool trains, std::string_view reason);

/// Tells a user whose prompts are sent as they are that the model expects its template.
void hint_at_chat_template(const ModelSource& source, const Job& job);

}  // namespace lockstep
