#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "lockstep/base/heartbeat.h"
#include "lockstep/job/job.h"
#include "lockstep/models/model.h"
#include "lockstep/models/source.h"

namespace lockstep {

struct Chat;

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

/// The tokens that a server would give the model for the chat's next turn. The source must use its
/// template. Throws InputError if they leave no room to generate.
std::vector<TokenId> encode_chat_prompt(const Chat& chat, const ModelSource& source);

/// As a user's turn if the source uses its chat template, and otherwise as `encode_prompt`.
std::vector<TokenId> encode_user_prompt(const std::string& prompt, const GenerationOptions& options,
                                        const ModelSource& source);

/// `generate` for prompts that share each pass. Prompt i is sampled with `options.seed` plus i.
std::vector<std::string> generate_batch(const Model& model, const Ops& ops,
                                        const ModelSource& source, const GenerationOptions& options,
                                        std::span<const std::vector<TokenId>> prompts,
                                        const Heartbeat& heartbeat);

/// Continues the prompt until an end token, `max_new_tokens` or the model's last position.
std::string generate(const Model& model, const Ops& ops, const ModelSource& source,
                     const GenerationOptions& options, const std::string& prompt,
                     const Heartbeat& heartbeat);
inline std::string generate(const Model& model, const Ops& ops, const ModelSource& source,
                            const Job& job, const std::string& prompt, const Heartbeat& heartbeat) {
  return generate(model, ops, source, generation_options(job), prompt, heartbeat);
}

}  // namespace lockstep
