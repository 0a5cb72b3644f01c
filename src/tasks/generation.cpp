#include "lockstep/tasks/generation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/text/detail/chat_template.h"
#include "lockstep/text/detail/special_tokens.h"

namespace lockstep {
namespace {

std::vector<TokenId> with_room_to_generate(std::vector<TokenId> ids, const Architecture& model) {
  if (std::ssize(ids) >= model.max_length()) {
    throw InputError("prompt: its {} tokens leave no room in the model's {} positions", ids.size(),
                     model.max_length());
  }
  return ids;
}

/// One prompt's tokens so far, and its part of the KV cache.
struct Continuation {
  std::vector<TokenId> ids;
  std::uint64_t seed = 0;
  std::int64_t first_slot = 0, capacity = 0;
  std::int32_t cached = 0;
};

/// Packs the tokens that are not cached yet, and tells the cache where they go.
Batch next_batch(std::span<Continuation* const> running, const Model& model, KeyValueCache& cache) {
  std::vector<SequenceInput> inputs;
  std::vector<std::int32_t> offsets = {0};
  std::vector<std::int64_t> new_slots;
  std::vector<std::int64_t> seen_slots;
  const bool needs_slots = running.size() > 1 || running[0]->first_slot > 0;
  for (const Continuation* one : running) {
    const auto length = static_cast<std::int32_t>(one->ids.size());
    inputs.push_back({.tokens = std::span(one->ids).subspan(one->cached),
                      .first_output = length - one->cached - 1,
                      .cached = one->cached});
    offsets.push_back(offsets.back() + length);
    for (std::int32_t i = 0; needs_slots && i < length; ++i) {
      seen_slots.push_back(one->first_slot + i);
      if (i >= one->cached) new_slots.push_back(one->first_slot + i);
    }
  }
  cache = {cache.entries, Sequences(std::move(offsets), model.device())};
  if (needs_slots) {
    cache.new_slots = upload(new_slots, model.device());
    cache.seen_slots = upload(seen_slots, model.device());
  }
  return pack(inputs, model.architecture, model.device());
}

}  // namespace

TokenId choose_token(std::span<const float> logits, const GenerationSettings& settings,
                     double uniform) {
  if (std::ranges::any_of(logits, [](float logit) { return !std::isfinite(logit); })) {
    throw Error("the model's logits are not finite");
  }
  if (!settings.do_sample || settings.temperature == 0) {
    return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
  }
  std::vector<TokenId> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](TokenId id) { return logits[id]; });
  if (settings.top_k > 0 && settings.top_k < std::ssize(order)) order.resize(settings.top_k);

  std::vector<double> cumulative;
  cumulative.reserve(order.size());
  double total = 0;
  for (const TokenId id : order) {
    total += std::exp((logits[id] - logits[order[0]]) / settings.temperature);
    cumulative.push_back(total);
  }
  // The nucleus ends at the first token that brings it to top_p.
  const double nucleus = *std::ranges::lower_bound(cumulative, settings.top_p * total);
  return order[std::ranges::lower_bound(cumulative, uniform * nucleus) - cumulative.begin()];
}

std::vector<TokenId> encode_prompt(const std::string& prompt, const GenerationOptions& options,
                                   const Tokenizer& tokenizer, const Architecture& model) {
  std::vector<TokenId> ids = prompt_tokens(tokenizer, prompt, options.force_bos);
  if (ids.empty())
    throw InputError("prompt: it is empty, and the tokenizer has no token to start with");
  return with_room_to_generate(std::move(ids), model);
}

std::vector<TokenId> encode_chat_prompt(const Chat& chat, const ModelSource& source) {
  std::vector<TokenId> ids =
      source.tokenizer.encode(source.chat->render(chat, /*add_generation_prompt=*/true));
  if (ids.empty()) throw InputError("prompt: the chat template writes nothing for it");
  return with_room_to_generate(std::move(ids), source.architecture);
}

std::vector<TokenId> encode_user_prompt(const std::string& prompt, const GenerationOptions& options,
                                        const ModelSource& source) {
  return source.chat ? encode_chat_prompt({{chat_message("user", prompt)}}, source)
                     : encode_prompt(prompt, options, source.tokenizer, source.architecture);
}

std::vector<std::string> generate_batch(const Model& model, const Ops& ops,
                                        const ModelSource& source, const GenerationOptions& options,
                                        std::span<const std::vector<TokenId>> prompts,
                                        const Heartbeat& heartbeat) {
  const Architecture& shape = model.architecture;
  std::vector<Continuation> all;
  all.reserve(prompts.size());
  std::vector<Continuation*> running;
  std::int64_t slots = 0;
  for (const std::vector<TokenId>& ids : prompts) {
    const std::int64_t room = shape.max_length() - std::ssize(ids);
    const std::int64_t capacity = std::ssize(ids) + std::min(options.settings.max_new_tokens, room);
    running.push_back(
        &all.emplace_back(Continuation{ids, options.seed + all.size(), slots, capacity}));
    slots += capacity;
  }
  KeyValueCache cache{model.parameters.values().new_empty(
      {std::ssize(shape.layers), 2, slots, shape.key_heads, shape.head_size},
      model.body.token_table().product_dtype)};

  const std::set<TokenId> end_tokens = source.end_tokens();
  while (!running.empty()) {
    const Batch batch = next_batch(running, model, cache);
    Pass pass{.ops = &ops, .batch = &batch, .cache = &cache};
    // An embedding may have more rows than there are tokens.
    const std::int64_t tokens = source.tokenizer.size();
    const std::vector<float> logits =
        download_floats(model.token_head->logits(model.body.forward_operand(pass), pass)
                            .narrow(1, 0, tokens)
                            .contiguous());
    std::span rest(logits);
    for (Continuation* one : std::exchange(running, {})) {
      one->cached = static_cast<std::int32_t>(one->ids.size());
      const double uniform =
          std::ldexp(static_cast<double>(mix(one->seed, one->cached) >> 11U), -53);
      const TokenId next = choose_token(rest.first(tokens), options.settings, uniform);
      rest = rest.subspan(tokens);
      if (end_tokens.contains(next)) continue;
      one->ids.push_back(next);
      // From here on LongRoPE has other frequencies, for the cached keys too.
      if (one->cached == shape.rope_scaling.short_length) one->cached = 0;
      if (std::ssize(one->ids) < one->capacity) running.push_back(one);
    }
    heartbeat();
  }
  std::vector<std::string> texts;
  texts.reserve(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    texts.push_back(source.tokenizer.decode(std::span(all[i].ids).subspan(prompts[i].size()),
                                            /*skip_special=*/true));
  }
  return texts;
}

std::string generate(const Model& model, const Ops& ops, const ModelSource& source,
                     const GenerationOptions& options, const std::string& prompt,
                     const Heartbeat& heartbeat) {
  const std::vector<TokenId> ids = encode_user_prompt(prompt, options, source);
  return generate_batch(model, ops, source, options, {&ids, 1}, heartbeat)[0];
}

}  // namespace lockstep
