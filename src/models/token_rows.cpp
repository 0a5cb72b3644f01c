#include "token_rows.h"

#include "module_name.h"
#include "weight_gradient.h"

namespace lockstep {

void add_token_rows(Parameters& parameters, Parameter& matrix,
                    const std::vector<std::int64_t>& tokens) {
  if (tokens.empty()) return;
  const std::string name = module_of(matrix.name).append(kTokenRowsSuffix);
  matrix.token_rows = {
      &parameters.add(name, {std::ssize(tokens), matrix.shape[1]}, ParameterRole::kTokenRows),
      tokens};
}

void place_token_rows(const Parameter& matrix) {
  if (!matrix.token_rows) return;
  const at::Tensor table = value_of(&matrix);
  table.index_copy_(0, matrix.token_rows->indices,
                    value_of(matrix.token_rows->rows).to(table.scalar_type()));
}

void token_rows_lookup_backward(const Parameter& matrix, const at::Tensor& ids,
                                const at::Tensor& dy) {
  if (!matrix.token_rows) return;
  const at::Tensor one_hot = matrix.token_rows->indices.unsqueeze(1).eq(ids).to(at::kFloat);
  claim_slot(matrix.token_rows->rows).write(one_hot.mm(dy));
}

void token_rows_head_backward(const Parameter& matrix, const at::Tensor& d_logits,
                              const at::Tensor& x, const Pass& pass) {
  if (!matrix.token_rows) return;
  write_weight_gradient(pass, claim_slot(matrix.token_rows->rows),
                        d_logits.index_select(1, matrix.token_rows->indices), x);
}

}  // namespace lockstep
