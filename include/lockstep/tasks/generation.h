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

struct GenerationOptions {
  GenerationSettings settings;
  std::uint64_t seed = 0;
  /// Starts the prompt with BOS even if the tokenizer adds none, as training then does.
  bool force_bos = false;
};

inline GenerationOptions generation_options(const Job& job) {
  return {job.generation, job.schedule.seed, !job.model.bos_token.empty()};
}

/// The prompt's tokens, with BOS where a training record has it. Throws InputError if they leave no
/// room to generate.
std::vector<TokenId> encode_prompt(const std::string& prompt, const GenerationOptions& options,
                                   const Tokenizer& tokenizer, const Architecture& model);
inline std::vector<TokenId> encode_prompt(const std::string& prompt, const Job& job,
                                          const Tokenizer& tokenizer, const Architecture& model) {
  return encode_prompt(prompt, generation_options(job), tokenizer, model);
}

/// Continues the prompt until an end token, `max_new_tokens` or the model's last position.
std::string generate(const Model& model, const Ops& ops, const ModelSource& source,
                     const GenerationOptions& options, const std::string& prompt,
                     const Heartbeat& heartbeat);
inline std::string generate(const Model& model, const Ops& ops, const ModelSource& source,
                            const Job& job, const std::string& prompt, const Heartbeat& heartbeat) {
  return generate(model, ops, source, generation_options(job), prompt, heartbeat);
}

}  // namespace lockstep
