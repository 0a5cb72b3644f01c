#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>

#include "lockstep/ops/attention.h"
#include "stand_in.h"
#include "timeline.h"

// Mocks CUDA's fused attention ops. Reads the arguments by their names in LibTorch's schemas,
// enforces the real kernels' limits, and computes with the reference implementation. So this checks
// how the kernels are called, not the kernels.

namespace lockstep::stand_in {
namespace {

class Call {
 public:
  Call(const c10::OperatorHandle& op, torch::jit::Stack arguments, bool flash)
      : schema_(&op.schema()),
        arguments_(std::move(arguments)),
        flash_(flash),
        queries_(sequences("query", flash ? "cum_seq_q" : "cu_seqlens_q",
                           flash ? "max_q" : "max_seqlen_q")),
        keys_(sequences("key", flash ? "cum_seq_k" : "cu_seqlens_k",
                        flash ? "max_k" : "max_seqlen_k")) {
    if (!flash_ && !(*this)["bias"].isNone()) hide_keys((*this)["bias"].toTensor());
  }

  [[nodiscard]] const c10::IValue& operator[](const char* name) const {
    return arguments_[schema_->argumentIndexWithName(name).value()];
  }

  /// An argument as [tokens, heads, head size], flattening the memory-efficient kernel's batch
  /// dimension. Keys and values that the bias masks are left out.
  [[nodiscard]] at::Tensor packed(const char* name, bool is_key = false) const {
    at::Tensor tensor = (*this)[name].toTensor();
    if (tensor.dim() != (flash_ ? 3 : 4) || tensor.stride(-1) != 1 || tensor.size(-1) % 8 != 0)
      violation("an attention input's shape");
    if (flash_ && tensor.scalar_type() == at::kFloat) violation("flash attention in fp32");
    if (flash_) return tensor;
    const at::Tensor rows = tensor.flatten(0, 1);
    return is_key && seen_keys_.defined() ? rows.index_select(0, seen_keys_) : rows;
  }

  /// The inverse of `packed`: the result is shaped like the named argument.
  [[nodiscard]] at::Tensor unpacked(const at::Tensor& rows, const char* name,
                                    bool is_key = false) const {
    const at::Tensor like = (*this)[name].toTensor();
    if (!is_key || !seen_keys_.defined()) return rows.view(like.sizes());
    at::Tensor all = like.new_zeros(like.sizes());
    all.flatten(0, 1).index_copy_(0, seen_keys_, rows);
    return all;
  }

  [[nodiscard]] AttentionProblem problem(const at::Tensor& seed) const {
    AttentionProblem p{
        packed("query"), packed("key", true),        packed("value", true), &queries_,
        &keys_,          (*this)["scale"].toDouble()};
    p.dropout = {at::arange(p.q.size(0), at::kInt),
                 static_cast<std::uint32_t>(seed.item<std::int64_t>()),
                 (*this)["dropout_p"].toDouble()};
    if (!flash_ && p.k.size(1) != p.q.size(1)) violation("grouped keys, which LibTorch 2.10 lacks");
    if (flash_) {
      p.causal = (*this)["is_causal"].toBool();
      const std::int64_t left = (*this)["window_size_left"].toOptional<std::int64_t>().value_or(-1);
      const std::int64_t right =
          (*this)["window_size_right"].toOptional<std::int64_t>().value_or(-1);
      if (right != (p.causal ? std::min<std::int64_t>(left, 0) : left))
        violation("a lopsided window");
      if (p.causal) p.window = left + 1;
      if (!p.causal && left > 0) p.reach = left;
    } else {
      const std::int64_t mask = (*this)["custom_mask_type"].toInt();
      if (mask == 1 && queries_.offsets != keys_.offsets)
        violation("a top-left causal mask for fewer queries than keys");
      p.causal = mask != 0;
      p.reach = reach_;
      p.window = (*this)["window_size"].toOptional<std::int64_t>().value_or(0);
    }
    return p;
  }

 private:
  [[nodiscard]] Sequences sequences(const char* rows_name, const char* offsets_name,
                                    const char* longest_name) const {
    const at::Tensor rows = (*this)[rows_name].toTensor();
    if (!flash_ && (*this)[offsets_name].isNone()) {
      std::vector<std::int32_t> offsets;
      for (std::int64_t i = 0; i <= rows.size(0); ++i)
        offsets.push_back(static_cast<std::int32_t>(i * rows.size(1)));
      return {offsets, at::kCPU};
    }
    if (!flash_ && (rows.size(0) != 1 || !(*this)["bias"].isNone()))
      violation("a batch or a bias with packed sequences");
    if (!flash_ && (*this)["dropout_p"].toDouble() > 0)
      violation("dropout on packed sequences, which the real kernel gets wrong");
    const at::Tensor offsets = (*this)[offsets_name].toTensor();
    const auto* first = offsets.const_data_ptr<std::int32_t>();
    Sequences result({first, first + offsets.numel()}, at::kCPU);
    if ((*this)[longest_name].toInt() != result.longest) violation("a wrong longest length");
    return result;
  }

  /// This mock knows a bias that hides keys from all queries, and local attention's.
  void hide_keys(const at::Tensor& bias) {
    const at::Tensor query = (*this)["query"].toTensor();
    const std::vector shape = {query.size(0), query.size(2), query.size(1), keys_.longest};
    if (bias.sizes() != shape || bias.scalar_type() != query.scalar_type() ||
        bias.stride(0) % 8 != 0 || bias.stride(1) != 0 || bias.stride(2) % 8 != 0 ||
        bias.stride(3) != 1) {
      violation("an attention bias's shape, type or alignment");
    }
    if (bias.stride(2) != 0) return read_local_mask(bias.select(1, 0));
    const at::Tensor by_key = bias.select(1, 0).select(1, 0);
    const at::Tensor seen = by_key.eq(0);
    if (!seen.logical_or(by_key.isneginf()).all().item<bool>()) violation("a bias that is no mask");
    seen_keys_ = seen.flatten().nonzero().squeeze(1);
    std::vector<std::int32_t> offsets = {0};
    for (const at::Tensor& row : seen.unbind())
      offsets.push_back(offsets.back() + row.sum().item<int>());
    keys_ = {offsets, at::kCPU};
  }

  /// Runs of rows that see only each other count as sequences. The mask has to be exactly theirs.
  void read_local_mask(const at::Tensor& mask) {
    const std::int64_t length = mask.size(1);
    const at::Tensor positions = at::arange(length);
    const at::Tensor distances = positions.sub(positions.unsqueeze(1)).abs();
    reach_ = distances.mul(mask.eq(0)).max().item<std::int64_t>();
    const at::Tensor starts = at::cat(
        {mask.new_ones({mask.size(0), 1}, at::kBool), mask.diagonal(-1, 1, 2).isneginf()}, 1);
    const at::Tensor runs = starts.cumsum(1);
    const at::Tensor hidden =
        runs.unsqueeze(1).ne(runs.unsqueeze(2)).logical_or(distances.gt(reach_));
    if (!mask.equal(mask.new_zeros(mask.sizes()).masked_fill_(hidden, -INFINITY)))
      violation("a bias that is no local mask");
    std::vector<std::int32_t> offsets;
    for (const at::Tensor& start : starts.flatten().nonzero().unbind())
      offsets.push_back(start.item<int>());
    offsets.push_back(static_cast<std::int32_t>(starts.numel()));
    queries_ = keys_ = {offsets, at::kCPU};
  }

  const c10::FunctionSchema* schema_;
  torch::jit::Stack arguments_;
  bool flash_;
  std::int64_t reach_ = 0;
  at::Tensor seen_keys_;
  Sequences queries_, keys_;
};

torch::jit::Stack forward(const Call& call, bool flash) {
  // Like a real generator, it advances with each draw.
  at::Generator generator = at::globalContext().defaultGenerator({kType, 0});
  const at::Tensor seed =
      at::full({}, static_cast<std::int64_t>(generator.current_seed()), at::kLong);
  generator.set_current_seed(generator.current_seed() + 1);
  const AttentionProblem problem = call.problem(seed);
  const at::Tensor output = call.unpacked(reference::attention().forward(problem).output, "query");
  const at::Tensor unused = output.new_zeros({1});
  if (flash) return {output, unused, seed, unused, unused};
  return {output, unused, seed, unused, problem.queries->longest, problem.keys->longest};
}

torch::jit::Stack backward(const Call& call, bool flash) {
  AttentionProblem problem = call.problem(call[flash ? "rng_state" : "philox_seed"].toTensor());
  if (has_fault("window")) problem.window = problem.reach = 0;
  if (has_fault("mask")) ++problem.dropout.site;
  const AttentionGradients d{problem.q.new_empty(problem.q.sizes()),
                             problem.k.new_empty(problem.k.sizes()),
                             problem.v.new_empty(problem.v.sizes())};
  reference::attention().backward(problem, {}, call.packed(flash ? "grad_out" : "grad_out_"), d);
  torch::jit::Stack results = {call.unpacked(d.q, "query"), call.unpacked(d.k, "key", true),
                               call.unpacked(d.v, "value", true)};
  if (!flash) results.emplace_back(at::Tensor());
  return results;
}

}  // namespace

bool run_fused_attention(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const std::string& name = op.schema().name();
  const bool flash = name.starts_with("aten::_flash_attention_");
  if (!flash && !name.starts_with("aten::_efficient_attention_")) return false;
  TORCH_CHECK(!has_fault("kernel"), "no kernel image is available for execution on the device");
  const Call call(op, stack, flash);
  stack = name.ends_with("forward") ? forward(call, flash) : backward(call, flash);
  return true;
}

}  // namespace lockstep::stand_in
