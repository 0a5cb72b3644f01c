#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "lockstep/base/heartbeat.h"
#include "lockstep/job/job.h"
#include "lockstep/models/model.h"
#include "lockstep/models/source.h"

namespace lockstep {

/// Picks a token by temperature, then top-k, then top-p. `uniform` lies in [0, 1).
TokenId choose_token(std::span<const float> logits, const GenerationSettings& settings,
                     double uniform);

/// The prompt's tokens, started as a training record is. Throws InputError if they leave no room.
std::vector<TokenId> encode_prompt(const std::string& prompt, const Job& job,
                                   const Tokenizer& tokenizer, const Architecture& model);

/// Continues until an end token, `max_new_tokens` or the model's last position.
std::string generate(const Model& model, const Ops& ops, const ModelSource& source, const Job& job,
                     const std::string& prompt, const Heartbeat& heartbeat);

}  // namespace lockstep
