#include <algorithm>

#include "lockstep/base/rounding.h"
#include "lockstep/models/detail/ops_target.h"
#include "lockstep/ops/detail/score_tiles.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/training/detail/memory_model.h"
#include "lockstep/training/detail/stages.h"

namespace lockstep {
namespace {

constexpr std::int64_t kFloat = 4;
/// What LibTorch allocates for cuBLAS and cuBLASLt on sm90. Older GPUs get less.
constexpr std::int64_t kCublasWorkspace = 33 << 20;

std::int64_t size_of(at::ScalarType dtype) {
  return static_cast<std::int64_t>(c10::elementSize(dtype));
}

bool uses_flash(const Architecture& model, at::ScalarType dtype, int compute_capability) {
  OpsTarget target = ops_target(model);
  target.dtype = dtype;
  target.compute_capability = compute_capability > 0 ? compute_capability : 90;
  return suits_flash_attention(target);
}

/// The elements per token that a block's backward pass has freed when it reaches attention.
std::int64_t freed_by_mlp(const LayerSpec& layer, std::int64_t hidden) {
  return ((layer.mlp.gated() ? 2 : 1) * layer.mlp.intermediate()) + (2 * hidden);
}

// Padded copies of q, k, v and the output's gradient, fp32 sums for k and v, and two tiles of
// scores.
std::int64_t capped_attention_bytes(const LayerSpec& layer, std::int64_t hidden, PassSize pass,
                                    std::int64_t operand) {
  if (pass.tokens == 0) return 0;
  const AttentionSpec& attention = layer.attention;
  const std::int64_t queries = attention.heads * attention.head_size;
  const std::int64_t keys = attention.key_heads * attention.head_size;
  const std::int64_t per_position = pass.padded_tokens * attention.heads * operand;
  const std::int64_t tile =
      per_position * std::min(pass.longest, gpu::score_tile_queries(per_position));
  const std::int64_t gradients = (2 * (queries + keys + hidden)) - freed_by_mlp(layer, hidden);
  return (pass.padded_tokens * ((((2 * queries) + (3 * keys)) * operand) + (2 * keys * kFloat))) +
         (2 * tile) + (pass.tokens * gradients * operand);
}

}  // namespace

MemoryModel::MemoryModel(const Architecture& architecture, const Job& job, int ranks, bool on_cpu,
                         int compute_capability)
    : job_(&job),
      model_(architecture),
      layout_(model_, job, {choose_sharded(job, architecture, ranks), ranks, 0, on_cpu}),
      operand_(size_of(layout_.dtype)),
      uses_flash_(uses_flash(architecture, layout_.dtype, compute_capability)) {}

MemoryEstimate MemoryModel::state() const {
  const Parameters& parameters = model_.parameters;
  const auto [sharded, ranks, rank, on_cpu] = layout_.target;
  const std::int64_t whole = parameters.operands_length(ranks);
  const OptimizerKind optimizer = job_->optimizer.optim;
  const bool shards = layout_.sharding.sharded() && optimizer != OptimizerKind::kAdafactor;
  MemoryEstimate estimate{
      .weights = (parameters.values_length(ranks) * kFloat) +
                 (operand_ < kFloat ? whole * operand_ : 0) + parameters.frozen_bytes(),
      .gradients = whole * kFloat,
      .optimizer = optimizer_state_bytes(optimizer, parameters) / (shards ? ranks : 1),
      .buffers = on_cpu ? 0 : kCublasWorkspace};
  for (const WeightUnit& unit : layout_.units) {
    const std::int64_t own = unit.length / (layout_.is_sharded(unit) ? ranks : 1);
    estimate.weights += layout_.stored_bytes(unit, own);
    if (sharded == Sharded::kModel && !unit.parameters[0]->frozen)
      estimate.gradients += own * kFloat;
    for (const Parameter* matrix : unit.parameters)
      estimate.weights += layout_.is_quantized(unit) ? Nf4Scales::bytes(matrix->elements()) : 0;
  }
  const StageBuffers buffers = stage_buffers(layout_);
  for (const int i : {0, 1})
    estimate.buffers += buffers.weight_bytes.at(i) + (buffers.gradient_floats.at(i) * kFloat);
  return estimate;
}

/// An adapter saves its input, which without dropout it shares with its neighbours.
std::int64_t MemoryModel::adapter_bytes(const LayerSpec& layer) const {
  const Lora& lora = *model_.architecture.lora;
  std::int64_t elements = 0;
  const auto add = [&](const std::vector<LinearSpec>& neighbours, bool saved_anyway) {
    const std::int64_t adapted = std::ranges::count_if(
        neighbours, [&](const LinearSpec& linear) { return lora.targets.contains(linear.name); });
    const std::int64_t shared = adapted > 0 && !saved_anyway ? 1 : 0;
    elements += (adapted * lora.rank) + (neighbours[0].in * (lora.dropout > 0 ? adapted : shared));
  };
  add(layer.attention.qkv, false);
  add({layer.attention.output}, true);
  add(layer.mlp.gate ? std::vector{layer.mlp.up, *layer.mlp.gate} : std::vector{layer.mlp.up},
      false);
  add({layer.mlp.down}, false);
  return elements * operand_;
}

// A block saves its norms' inputs, q, k, v, attention's output and the activation's input. Trained
// linear layers save the norms' outputs too.
MemoryModel::BlockBytes MemoryModel::block_bytes(std::int64_t layer) const {
  const Architecture& shape = model_.architecture;
  const LayerSpec spec = shape.layer_spec(layer);
  const AttentionSpec& attention = spec.attention;
  const std::int64_t hidden = shape.hidden;
  const std::int64_t queries = attention.heads * attention.head_size;
  const std::int64_t keys = attention.key_heads * attention.head_size;
  const std::int64_t qkv = queries + (2 * keys);
  if (shape.computes_outputs_only(layer)) {
    const std::int64_t saved = (hidden + (2 * keys)) * operand_;
    return {saved, hidden * kFloat, saved + (2 * hidden * kFloat)};
  }
  const std::int64_t intermediate = spec.mlp.intermediate();
  const std::int64_t operands = qkv + queries + (attention.qk_norm ? queries + keys : 0) +
                                ((spec.mlp.gated() ? 2 : 1) * intermediate);
  const std::int64_t inputs = shape.lora ? adapter_bytes(spec) : 2 * hidden * operand_;
  const std::int64_t statistics = attention.heads + 4;
  const std::int64_t norms =
      (spec.residual == ResidualForm::kParallel || spec.attention_norm.name.empty() ? 1 : 2) +
      (spec.attention_output_norm ? 1 : 0) + (spec.mlp_output_norm ? 1 : 0);
  return {.saved = (((norms * hidden) + statistics) * kFloat) + (operands * operand_) + inputs,
          .forward = (intermediate + (3 * hidden)) * operand_,
          .backward = (hidden * kFloat) + ((intermediate + (3 * hidden)) * operand_)};
}

// Without flash attention it is the memory-efficient kernel's: q, k, v, the output and their
// gradients with as many heads as q, and a workspace. With dropout or a mask they are padded
// copies.
std::int64_t MemoryModel::attention_bytes(std::int64_t layer, PassSize pass) const {
  const Architecture& shape = model_.architecture;
  if (layout_.target.on_cpu || shape.computes_outputs_only(layer)) return 0;
  constexpr std::int64_t kWorkspaceColumns = 64;
  const LayerSpec spec = shape.layer_spec(layer);
  const AttentionSpec& attention = spec.attention;
  if (attention.soft_cap > 0) return capped_attention_bytes(spec, shape.hidden, pass, operand_);
  if (uses_flash_) return 0;
  const std::int64_t queries = attention.heads * attention.head_size;
  const std::int64_t qkv = queries + (2 * attention.key_heads * attention.head_size);
  const bool masks = attention.reach > 0 && attention.reach + 1 < pass.longest;
  const bool pads = (attention.dropout > 0 || masks) && pass.padded_tokens > pass.tokens;
  const std::int64_t workspace = attention.heads * round_up(attention.head_size, kWorkspaceColumns);
  const std::int64_t rows = pads ? pass.padded_tokens : pass.tokens;
  const std::int64_t copies = pads ? rows * 8 * queries : 0;
  // The mask is made from two of bools.
  const std::int64_t mask = masks ? pass.padded_tokens * pass.longest * (operand_ + 2) : 0;
  const std::int64_t gradients =
      qkv + (4 * queries) + (2 * shape.hidden) - freed_by_mlp(spec, shape.hidden);
  return (rows * workspace * kFloat) + mask + ((copies + (pass.tokens * gradients)) * operand_);
}

std::int64_t MemoryModel::head_bytes(std::int64_t tokens) const {
  if (!model_.token_head || tokens == 0) return 0;
  const bool on_cpu = layout_.target.on_cpu;
  const Parameter& table = model_.body.token_table();
  const std::int64_t row = table.padded_shape()[0] * operand_;
  const std::int64_t budget = TokenHead::logit_budget(on_cpu ? at::kCPU : at::kCUDA);
  const std::int64_t chunks = divide_up(tokens, std::max<std::int64_t>(1, budget / row));
  const std::int64_t logits = divide_up(tokens, chunks) * row;
  // A CPU upcasts half-precision logits to fp32 for its matmuls.
  const bool half = operand_ < kFloat;
  const std::int64_t upcast = half && on_cpu ? 2 * logits : 0;
  // A frozen head whose dtype is not the matmuls' is cast as a whole, except on a CPU in fp32.
  const bool converts =
      table.frozen && model_.parameters.frozen_dtype() != layout_.dtype && (half || !on_cpu);
  return logits + upcast + (converts ? table.elements() * operand_ : 0);
}

std::int64_t MemoryModel::converted_block_bytes() const {
  const Architecture& shape = model_.architecture;
  if (!shape.lora) return 0;
  const LayerSpec layer = shape.layer_spec(0);
  std::int64_t elements = 0;
  for (const LinearSpec& linear : layer.linear_layers()) elements += linear.in * linear.out;
  const std::int64_t largest = (layer.mlp.gate ? 2 : 1) * layer.mlp.up.in * layer.mlp.up.out;
  return (shape.lora->nf4 ? elements * size_of(shape.lora->frozen_dtype) : 0) +
         (shape.lora->frozen_dtype != layout_.dtype ? largest * operand_ : 0);
}

MemoryEstimate MemoryModel::training(PassSize pass) const {
  const Architecture& shape = model_.architecture;
  const std::int64_t tokens = pass.tokens;
  const bool recomputes = job_->hardware.gradient_checkpointing;
  const std::int64_t stream = shape.hidden * kFloat;
  // The blocks before the one at work have saved this much.
  std::int64_t kept = 0;
  std::int64_t in_blocks = 0;
  for (std::int64_t layer = 0; layer < std::ssize(shape.layers); ++layer) {
    const BlockBytes block = block_bytes(layer);
    const std::int64_t working =
        std::max(tokens * std::max(block.forward, block.backward), attention_bytes(layer, pass));
    in_blocks = std::max(in_blocks, (tokens * (kept + block.saved)) + working);
    kept += recomputes ? stream : block.saved;
  }
  // The embedding norm's input, or the final norm's. The head also holds its input and its
  // gradient.
  const std::int64_t in_head =
      (tokens * (kept + stream + (2 * shape.hidden * operand_))) + head_bytes(tokens);
  MemoryEstimate estimate = state();
  estimate.activations = std::max(in_head, in_blocks + converted_block_bytes());
  return estimate;
}

// Nothing is kept for backward, so one block's tensors are alive at a time.
std::int64_t MemoryModel::evaluation(std::int64_t batch_tokens) const {
  const Architecture& shape = model_.architecture;
  std::int64_t most = 0;
  for (std::int64_t layer = 0; layer < std::ssize(shape.layers); ++layer) {
    const BlockBytes block = block_bytes(layer);
    most = std::max(most, block.saved + block.forward);
  }
  const std::int64_t head = head_bytes(batch_tokens) + (batch_tokens * shape.hidden * operand_);
  return batch_tokens == 0 ? 0 : std::max((batch_tokens * most) + converted_block_bytes(), head);
}

MemoryEstimate estimate_memory(const Model& model, const Job& job, int ranks,
                               std::int64_t micro_batch_tokens) {
  return MemoryModel(model.architecture, job, ranks, model.device().is_cpu())
      .training({micro_batch_tokens});
}

}  // namespace lockstep
