#include "lockstep/tasks/generation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/text/detail/special_tokens.h"

namespace lockstep {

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
  if (std::ssize(ids) >= model.max_length()) {
    throw InputError("prompt: its {} tokens leave no room in the model's {} positions", ids.size(),
                     model.max_length());
  }
  return ids;
}

std::string generate(const Model& model, const Ops& ops, const ModelSource& source,
                     const GenerationOptions& options, const std::string& prompt,
                     const Heartbeat& heartbeat) {
  const Architecture& shape = model.architecture;
  const Tokenizer& tokenizer = source.tokenizer;
  const std::set<TokenId> end_tokens = source.end_tokens();
  std::vector<TokenId> ids = encode_prompt(prompt, options, tokenizer, shape);
  const std::int64_t prompt_length = std::ssize(ids);
  const std::int64_t capacity =
      prompt_length + std::min(options.settings.max_new_tokens, shape.max_length() - prompt_length);
  KeyValueCache cache{model.parameters.values().new_empty(
      {std::ssize(shape.layers), 2, capacity, shape.key_heads, shape.head_size},
      model.body.token_table().product_dtype)};

  for (std::int32_t cached = 0; std::ssize(ids) < capacity;) {
    const auto length = static_cast<std::int32_t>(ids.size());
    const SequenceInput input{.tokens = std::span(ids).subspan(cached),
                              .first_output = length - cached - 1,
                              .cached = cached};
    const Batch batch = pack({&input, 1}, shape, model.device());
    cache.seen = Sequences({0, length}, model.device());
    Pass pass{.ops = &ops, .batch = &batch, .cache = &cache};
    std::vector<float> logits =
        download_floats(model.token_head->logits(model.body.forward_operand(pass), pass));
    // An embedding may have more rows than there are tokens.
    logits.resize(tokenizer.size());
    const double uniform = std::ldexp(static_cast<double>(mix(options.seed, length) >> 11U), -53);
    const TokenId next = choose_token(logits, options.settings, uniform);
    if (end_tokens.contains(next)) break;
    ids.push_back(next);
    cached = length;
    heartbeat();
  }
  return tokenizer.decode(std::span(ids).subspan(prompt_length), /*skip_special=*/true);
}

}  // namespace lockstep
