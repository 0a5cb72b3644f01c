#pragma once

#include "lockstep/models/parameters.h"
#include "lockstep/models/pass.h"

// Training a few tokens' rows of a frozen vocabulary matrix. Each function does nothing for a
// matrix that has no such rows.

namespace lockstep {

/// What PEFT appends to the module's name.
inline constexpr std::string_view kTokenRowsSuffix = ".token_adapter.trainable_tokens_delta";

/// Adds the trained rows' parameter, if there are tokens.
void add_token_rows(Parameters& parameters, Parameter& matrix,
                    const std::vector<std::int64_t>& tokens);

/// Writes the trained rows into the acquired matrix, so that lookups and matmuls need no other
/// path.
void place_token_rows(const Parameter& matrix);

/// The rows' gradient from lookups of `ids`.
void token_rows_lookup_backward(const Parameter& matrix, const at::Tensor& ids,
                                const at::Tensor& dy);

/// The rows' gradient from `logits = x @ matrix^T`.
void token_rows_head_backward(const Parameter& matrix, const at::Tensor& d_logits,
                              const at::Tensor& x, const Pass& pass);

}  // namespace lockstep
