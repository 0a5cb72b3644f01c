// What the first release declares in hub, ops and models. Never edit a pin to make it pass.

#include "pin.h"

#include <lockstep/hub/download.h>
namespace compat {
TEST(Declarations, HubDownload) {
  AGGREGATE(ModelRequest, MEMBER(name, std::string), MEMBER(revision, std::string),
            MEMBER(key, std::string), MEMBER(config, bool), MEMBER(tokenizer, bool),
            MEMBER(weights, bool));
  DEFAULTS(ModelRequest, it.revision == "main", it.key == "model_name_or_path", it.config,
           it.tokenizer, it.weights);
  FUNCTION(fetch_model, fs::path(const ModelRequest&, const Environment&, const Heartbeat&));
  static_assert(kCopyable<ModelRequest>);
}
}  // namespace compat

#include <lockstep/hub/weights.h>
namespace compat {
TEST(Declarations, HubWeights) {
  static_assert(count_from_zero(Dtype::kF64, Dtype::kF32, Dtype::kF16, Dtype::kBF16, Dtype::kI64,
                                Dtype::kI32, Dtype::kI16, Dtype::kI8, Dtype::kU8, Dtype::kBool));
  FUNCTION(dtype_size, std::size_t(Dtype));
  METHOD(elements, std::int64_t(const TensorInfo&));
  AGGREGATE(TensorInfo, MEMBER(name, std::string), MEMBER(dtype, Dtype),
            MEMBER(shape, std::vector<std::int64_t>));
  DEFAULTS(TensorInfo, it.dtype == Dtype::kF32);
  FUNCTION(Weights::open_folder, Weights(const fs::path&));
  FUNCTION(Weights::open_safetensors, Weights(const fs::path&));
  METHOD(source, const fs::path&(const Weights&));
  METHOD(tensors, const std::map<std::string, TensorInfo>&(const Weights&));
  METHOD(read_floats, void(const Weights&, const std::string&, std::int64_t, std::span<float>));
  METHOD(read_bytes, void(const Weights&, const std::string&, std::int64_t, std::span<std::byte>));
  FUNCTION(safetensors_header, std::string(std::span<const TensorInfo>));
  static_assert(kCopyable<TensorInfo>);
  static_assert(kMovable<Weights>);
}
}  // namespace compat

#include <lockstep/ops/activation.h>
namespace compat {
TEST(Declarations, OpsActivation) {
  static_assert(count_from_zero(Activation::kGelu, Activation::kGeluTanh, Activation::kRelu,
                                Activation::kSilu, Activation::kTanh));
  AGGREGATE(GatedGradients, MEMBER(x, at::Tensor), MEMBER(factor, at::Tensor));
  AGGREGATE(ActivationOp, MEMBER(forward, at::Tensor (*)(Activation, const at::Tensor&)),
            MEMBER(backward, at::Tensor (*)(Activation, const at::Tensor&, const at::Tensor&)),
            MEMBER(gated_forward, at::Tensor (*)(Activation, const at::Tensor&, const at::Tensor&)),
            MEMBER(gated_backward, GatedGradients (*)(Activation, const at::Tensor&,
                                                      const at::Tensor&, const at::Tensor&)));
  FUNCTION(reference::activation, ActivationOp());
  FUNCTION(cpu::activation, ActivationOp());
  static_assert(kCopyable<GatedGradients, ActivationOp>);
}
}  // namespace compat

#include <lockstep/ops/arithmetic.h>
namespace compat {
TEST(Declarations, OpsArithmetic) {
  static_assert(arithmetic::kCounterStep == 0x9e3779b9U);
  static_assert(arithmetic::kFirstMultiplier == 0x21f0aaadU);
  static_assert(arithmetic::kSecondMultiplier == 0x735a2d97U);
  FUNCTION(arithmetic::keyed_bits, std::uint32_t(std::uint32_t, std::uint32_t));
  FUNCTION(arithmetic::advance_key, std::uint32_t(std::uint32_t, std::int64_t));
  AGGREGATE(arithmetic::DropRate, MEMBER(threshold, std::uint32_t), MEMBER(kept_factor, float));
  FUNCTION(arithmetic::drop_rate, arithmetic::DropRate(double));
  FUNCTION(arithmetic::dropout_factor, float(std::uint32_t, std::uint32_t, arithmetic::DropRate));
  FUNCTION(arithmetic::bits_of, std::uint32_t(float));
  FUNCTION(arithmetic::float_of, float(std::uint32_t));
  FUNCTION(arithmetic::exponential, float(float));
  FUNCTION(arithmetic::logit_gradient, float(float, float, bool, float));
  static_assert(arithmetic::kQuantizationBlock == 256);
  static_assert(arithmetic::kDroppedBits == 20);
  static_assert(arithmetic::kDroppedMask == 0xfffffU);
  static_assert(arithmetic::kCodeOfOne == 0x3f8);
  static_assert(arithmetic::kFirstTopCode == 127);
  static_assert(arithmetic::kSecondTopCode == 255);
  static_assert(arithmetic::kSignCode == 128);
  static_assert(arithmetic::kFirstNoiseShift == 12);
  static_assert(arithmetic::kSmallestScale == 1e-30F);
  FUNCTION(arithmetic::encode_ratio, int(float, std::uint32_t, int));
  FUNCTION(arithmetic::decode_ratio, float(int, int));
  FUNCTION(arithmetic::inverse_scale, float(float));
  FUNCTION(arithmetic::encode_first, int(float, float, std::uint32_t));
  FUNCTION(arithmetic::decode_first, float(int, float));
  FUNCTION(arithmetic::encode_second, int(float, float, std::uint32_t));
  FUNCTION(arithmetic::decode_second, float(int, float));
  AGGREGATE(arithmetic::AdamRates, MEMBER(learning_rate, double), MEMBER(beta1, double),
            MEMBER(beta2, double), MEMBER(epsilon, double), MEMBER(weight_decay, double));
  AGGREGATE(arithmetic::AdamFactors, MEMBER(gradient, float), MEMBER(first_keep, float),
            MEMBER(first_take, float), MEMBER(second_keep, float), MEMBER(second_take, float),
            MEMBER(decay, float), MEMBER(step_size, float), MEMBER(second_correction, float),
            MEMBER(epsilon, float));
  FUNCTION(arithmetic::adam_factors,
           arithmetic::AdamFactors(const arithmetic::AdamRates&, double, float));
  FUNCTION(arithmetic::adam_update,
           void(float&, float, float&, float&, const arithmetic::AdamFactors&));
  static_assert(kCopyable<arithmetic::DropRate, arithmetic::AdamRates, arithmetic::AdamFactors>);
}
}  // namespace compat

#include <lockstep/ops/adamw.h>
namespace compat {
TEST(Declarations, OpsAdamw) {
  AGGREGATE(AdamStep, MEMBER(rates, arithmetic::AdamRates), MEMBER(count, at::Tensor),
            MEMBER(divisor, at::Tensor), MEMBER(skip, at::Tensor));
  AGGREGATE(AdamTensors, MEMBER(values, std::vector<at::Tensor>),
            MEMBER(gradients, std::vector<at::Tensor>), MEMBER(first, std::vector<at::Tensor>),
            MEMBER(second, std::vector<at::Tensor>));
  ALIAS(AdamWOp, void(const AdamTensors&, const AdamStep&));
  AGGREGATE(QuantizedAdamTensors, MEMBER(values, at::Tensor), MEMBER(gradients, at::Tensor),
            MEMBER(first, at::Tensor), MEMBER(second, at::Tensor), MEMBER(first_scales, at::Tensor),
            MEMBER(second_scales, at::Tensor));
  ALIAS(AdamW8bitOp, void(const QuantizedAdamTensors&, const AdamStep&, std::uint32_t));
  EXPECT_NE(static_cast<AdamWOp*>(reference::adamw), nullptr);
  EXPECT_NE(static_cast<AdamW8bitOp*>(reference::adamw_8bit), nullptr);
  EXPECT_NE(static_cast<AdamWOp*>(cpu::adamw), nullptr);
  EXPECT_NE(static_cast<AdamW8bitOp*>(cpu::adamw_8bit), nullptr);
  EXPECT_NE(static_cast<AdamWOp*>(gpu::adamw), nullptr);
  static_assert(std::is_convertible_v<decltype(&cuda::adamw_8bit), AdamW8bitOp*>);
  static_assert(kCopyable<AdamStep, AdamTensors, QuantizedAdamTensors>);
}
}  // namespace compat

#include <lockstep/ops/dropout.h>
namespace compat {
TEST(Declarations, OpsDropout) {
  static_assert(kDropoutHashVersion == 1);
  AGGREGATE(DropoutMask, MEMBER(row_keys, at::Tensor), MEMBER(site, std::uint32_t),
            MEMBER(rate, double));
  DEFAULTS(DropoutMask, it.site == 0, it.rate == 0);
  ALIAS(DropoutOp,
        at::Tensor(const at::Tensor&, const DropoutMask&, const at::Tensor&, at::ScalarType));
  EXPECT_NE(static_cast<DropoutOp*>(reference::dropout), nullptr);
  EXPECT_NE(static_cast<DropoutOp*>(cpu::dropout), nullptr);
  static_assert(std::is_convertible_v<decltype(&cuda::dropout), DropoutOp*>);
  static_assert(kCopyable<DropoutMask>);
}
}  // namespace compat

#include <lockstep/ops/attention.h>
namespace compat {
TEST(Declarations, OpsAttention) {
  FUNCTION(Sequences, Sequences());
  CONSTRUCTOR(Sequences, std::vector<std::int32_t>, at::Device);
  METHOD(count, std::int64_t(const Sequences&));
  METHOD(length, std::int64_t(const Sequences&, std::int64_t));
  TYPE_OF(Sequences::offsets, std::vector<std::int32_t>);
  TYPE_OF(Sequences::device_offsets, at::Tensor);
  TYPE_OF(Sequences::longest, std::int64_t);
  DEFAULTS(Sequences, it.longest == 0);
  AGGREGATE(AttentionProblem, MEMBER(q, at::Tensor), MEMBER(k, at::Tensor), MEMBER(v, at::Tensor),
            MEMBER(queries, const Sequences*), MEMBER(keys, const Sequences*),
            MEMBER(scale, double), MEMBER(causal, bool), MEMBER(window, std::int64_t),
            MEMBER(dropout, DropoutMask), MEMBER(fused_dropout_seed, std::uint64_t));
  DEFAULTS(AttentionProblem, it.queries == nullptr, it.keys == nullptr, it.scale == 1, !it.causal,
           it.window == 0, it.fused_dropout_seed == 0);
  AGGREGATE(AttentionResult, MEMBER(output, at::Tensor), MEMBER(saved, std::vector<at::Tensor>));
  AGGREGATE(AttentionGradients, MEMBER(q, at::Tensor), MEMBER(k, at::Tensor),
            MEMBER(v, at::Tensor));
  AGGREGATE(AttentionOp, MEMBER(forward, AttentionResult (*)(const AttentionProblem&)),
            MEMBER(backward, void (*)(const AttentionProblem&, const AttentionResult&,
                                      const at::Tensor&, const AttentionGradients&)));
  FUNCTION(repeat_heads, at::Tensor(const at::Tensor&, std::int64_t));
  FUNCTION(sum_groups, void(const at::Tensor&, const at::Tensor&));
  FUNCTION(reference::attention, AttentionOp());
  FUNCTION(cpu::attention, AttentionOp());
  FUNCTION(gpu::flash_attention, AttentionOp());
  FUNCTION(gpu::efficient_attention, AttentionOp());
  static_assert(
      kCopyable<Sequences, AttentionProblem, AttentionResult, AttentionGradients, AttentionOp>);
}
}  // namespace compat

#include <lockstep/ops/cross_entropy.h>
namespace compat {
TEST(Declarations, OpsCrossEntropy) {
  ALIAS(CrossEntropyOp,
        at::Tensor(const at::Tensor&, const at::Tensor&, std::int64_t, const at::Tensor&));
  EXPECT_NE(static_cast<CrossEntropyOp*>(reference::cross_entropy), nullptr);
  EXPECT_NE(static_cast<CrossEntropyOp*>(cpu::cross_entropy), nullptr);
  static_assert(std::is_convertible_v<decltype(&cuda::cross_entropy), CrossEntropyOp*>);
}
}  // namespace compat

#include <lockstep/ops/matmul.h>
namespace compat {
TEST(Declarations, OpsMatmul) {
  ALIAS(MatmulOp, void(const at::Tensor&, const at::Tensor&, const at::Tensor&, const at::Tensor&));
  EXPECT_NE(static_cast<MatmulOp*>(reference::matmul), nullptr);
  EXPECT_NE(static_cast<MatmulOp*>(cpu::matmul), nullptr);
  EXPECT_NE(static_cast<MatmulOp*>(gpu::matmul), nullptr);
}
}  // namespace compat

#include <lockstep/ops/norm.h>
namespace compat {
TEST(Declarations, OpsNorm) {
  AGGREGATE(NormProblem, MEMBER(x, at::Tensor), MEMBER(weight, at::Tensor),
            MEMBER(bias, at::Tensor), MEMBER(epsilon, double));
  DEFAULTS(NormProblem, it.epsilon == 0);
  AGGREGATE(NormStatistics, MEMBER(mean, at::Tensor), MEMBER(inverse_std, at::Tensor));
  AGGREGATE(NormResult, MEMBER(y, at::Tensor), MEMBER(statistics, NormStatistics));
  AGGREGATE(NormGradients, MEMBER(x, at::Tensor), MEMBER(weight, at::Tensor),
            MEMBER(bias, at::Tensor));
  AGGREGATE(NormOp, MEMBER(forward, NormResult (*)(const NormProblem&)),
            MEMBER(backward, NormGradients (*)(const NormProblem&, const NormStatistics&,
                                               const at::Tensor&, const at::Tensor&)));
  FUNCTION(reference::norm, NormOp());
  FUNCTION(cpu::norm, NormOp());
  FUNCTION(gpu::norm, NormOp());
  static_assert(kCopyable<NormProblem, NormStatistics, NormResult, NormGradients, NormOp>);
}
}  // namespace compat

#include <lockstep/ops/rotary.h>
namespace compat {
TEST(Declarations, OpsRotary) {
  AGGREGATE(RotaryAngles, MEMBER(cosines, at::Tensor), MEMBER(sines, at::Tensor));
  ALIAS(RotaryOp, void(const at::Tensor&, const RotaryAngles&, bool));
  EXPECT_NE(static_cast<RotaryOp*>(reference::rotary), nullptr);
  EXPECT_NE(static_cast<RotaryOp*>(cpu::rotary), nullptr);
  static_assert(kCopyable<RotaryAngles>);
}
}  // namespace compat

#include <lockstep/ops/ops.h>
namespace compat {
TEST(Declarations, OpsOps) {
  AGGREGATE(Ops, MEMBER(matmul, MatmulOp*), MEMBER(activation, ActivationOp),
            MEMBER(dropout, DropoutOp*), MEMBER(attention, AttentionOp),
            MEMBER(cross_entropy, CrossEntropyOp*), MEMBER(adamw, AdamWOp*),
            MEMBER(adamw_8bit, AdamW8bitOp*), MEMBER(norm, NormOp), MEMBER(rotary, RotaryOp*));
  DEFAULTS(Ops, it.matmul == nullptr, it.dropout == nullptr, it.cross_entropy == nullptr,
           it.adamw == nullptr, it.adamw_8bit == nullptr, it.rotary == nullptr);
  AGGREGATE(OpsTarget, MEMBER(device, at::Device), MEMBER(compute_capability, int),
            MEMBER(dtype, at::ScalarType), MEMBER(head_size, std::int64_t), MEMBER(causal, bool),
            MEMBER(windowed, bool), MEMBER(attention_dropout, bool), MEMBER(quantized_state, bool),
            MEMBER(grouped_keys, bool), MEMBER(rms_norm, bool), MEMBER(rotary, bool));
  DEFAULTS(OpsTarget, it.device == at::kCPU, it.compute_capability == 0, it.dtype == at::kFloat,
           it.head_size == 64, it.causal, !it.windowed, !it.attention_dropout, !it.quantized_state,
           !it.grouped_keys, !it.rms_norm, !it.rotary);
  FUNCTION(reference_ops, Ops());
  FUNCTION(fast_ops, Ops(const OpsTarget&));
  FUNCTION(suits_flash_attention, bool(const OpsTarget&));
  static_assert(kCopyable<Ops, OpsTarget>);
}
}  // namespace compat

#include <lockstep/ops/self_check.h>
namespace compat {
TEST(Declarations, OpsSelfCheck) {
  AGGREGATE(OpCheck, MEMBER(op, std::string), MEMBER(passed, bool), MEMBER(detail, std::string));
  DEFAULTS(OpCheck, !it.passed);
  FUNCTION(check_ops, std::vector<OpCheck>(const Ops&, const OpsTarget&));
  FUNCTION(use_twin, void(Ops&, const std::string&));
  static_assert(kCopyable<OpCheck>);
}
}  // namespace compat

#include <lockstep/ops/transfer.h>
namespace compat {
TEST(Declarations, OpsTransfer) {
  FUNCTION(staging_tensor, at::Tensor(std::int64_t, at::ScalarType, at::Device));
  FUNCTION(bytes_of, std::span<std::byte>(const at::Tensor&));
  FUNCTION(upload_bytes, at::Tensor(std::span<const std::byte>, at::ScalarType, at::Device));
  FUNCTION(download_floats, std::vector<float>(const at::Tensor&));
  FUNCTION(upload, at::Tensor(const std::vector<float>&, at::Device));
}
}  // namespace compat

#include <lockstep/ops/zeroed.h>
namespace compat {
TEST(Declarations, OpsZeroed) {
  FUNCTION(zeroed_buffer, at::Tensor(at::IntArrayRef, at::ScalarType, at::Device));
}
}  // namespace compat

#include <lockstep/models/architecture.h>
namespace compat {
TEST(Declarations, ModelsArchitecture) {
  AGGREGATE(ModuleNames, MEMBER(prefix, std::string), MEMBER(token_embedding, std::string),
            MEMBER(position_embedding, std::string), MEMBER(type_embedding, std::string),
            MEMBER(embedding_norm, std::string), MEMBER(embedding_projection, std::string),
            MEMBER(layer, std::string), MEMBER(qkv, std::vector<std::string>),
            MEMBER(query_norm, std::string), MEMBER(key_norm, std::string),
            MEMBER(attention_output, std::string), MEMBER(attention_norm, std::string),
            MEMBER(mlp_gate, std::string), MEMBER(mlp_up, std::string),
            MEMBER(mlp_down, std::string), MEMBER(mlp_norm, std::string),
            MEMBER(final_norm, std::string), MEMBER(head_dense, std::string),
            MEMBER(head_output, std::string));
  AGGREGATE(LayerAttention, MEMBER(scale, double), MEMBER(window, std::int64_t));
  DEFAULTS(LayerAttention, it.scale == 1, it.window == 0);
  AGGREGATE(DropoutRates, MEMBER(embedding, double), MEMBER(attention, double),
            MEMBER(attention_output, double), MEMBER(mlp_output, double),
            MEMBER(head_input, double), MEMBER(head_output, double));
  DEFAULTS(DropoutRates, it.embedding == 0, it.attention == 0, it.attention_output == 0,
           it.mlp_output == 0, it.head_input == 0, it.head_output == 0);
  METHOD(scale, double(const Lora&));
  AGGREGATE(Lora, MEMBER(rank, std::int64_t), MEMBER(alpha, double), MEMBER(dropout, double),
            MEMBER(targets, std::set<std::string>), MEMBER(frozen_dtype, at::ScalarType));
  DEFAULTS(Lora, it.rank == 0, it.alpha == 0, it.dropout == 0, it.frozen_dtype == at::kFloat);
  METHOD(layer_prefix, std::string(const Architecture&, std::int64_t));
  METHOD(first_position, std::int64_t(const Architecture&));
  METHOD(max_length, std::int64_t(const Architecture&));
  AGGREGATE(Architecture, MEMBER(decoder, bool), MEMBER(vocabulary, std::int64_t),
            MEMBER(positions, std::int64_t), MEMBER(token_types, std::int64_t),
            MEMBER(embedding_size, std::int64_t), MEMBER(hidden, std::int64_t),
            MEMBER(heads, std::int64_t), MEMBER(intermediate, std::int64_t),
            MEMBER(key_heads, std::int64_t), MEMBER(head_size, std::int64_t),
            MEMBER(layers, std::vector<LayerAttention>),
            MEMBER(rotary_frequencies, std::vector<float>), MEMBER(activation, Activation),
            MEMBER(rms_norm, bool), MEMBER(norm_epsilon, double), MEMBER(dropout, DropoutRates),
            MEMBER(qkv_bias, bool), MEMBER(attention_output_bias, bool), MEMBER(mlp_bias, bool),
            MEMBER(transposed_weights, bool), MEMBER(tied_head, bool),
            MEMBER(padding_token, std::int64_t), MEMBER(positions_follow_padding, bool),
            MEMBER(labels, std::int64_t), MEMBER(head_activation, Activation),
            MEMBER(init_std, double), MEMBER(residual_init_std, double), MEMBER(names, ModuleNames),
            MEMBER(lora, std::optional<Lora>));
  DEFAULTS(Architecture, !it.decoder, it.vocabulary == 0, it.positions == 0, it.token_types == 0,
           it.embedding_size == 0, it.hidden == 0, it.heads == 0, it.intermediate == 0,
           it.key_heads == 0, it.head_size == 0, it.activation == Activation::kGelu, !it.rms_norm,
           it.norm_epsilon == 1e-5, it.qkv_bias, it.attention_output_bias, it.mlp_bias,
           !it.transposed_weights, !it.tied_head, it.padding_token == -1,
           !it.positions_follow_padding, it.labels == 0, it.head_activation == Activation::kTanh,
           it.init_std == 0.02, it.residual_init_std == 0.02);
  static_assert(kCopyable<ModuleNames, LayerAttention, DropoutRates, Lora, Architecture>);
}
}  // namespace compat

#include <lockstep/models/batch.h>
namespace compat {
TEST(Declarations, ModelsBatch) {
  AGGREGATE(SequenceInput, MEMBER(tokens, std::span<const std::int32_t>),
            MEMBER(first_output, std::int32_t), MEMBER(outputs, std::int32_t),
            MEMBER(second_type_start, std::int32_t), MEMBER(dropout_key, std::uint64_t),
            MEMBER(cached, std::int32_t));
  DEFAULTS(SequenceInput, it.first_output == 0, it.outputs == 1, it.second_type_start == INT32_MAX,
           it.dropout_key == 0, it.cached == 0);
  AGGREGATE(Rows, MEMBER(sequences, Sequences), MEMBER(keys, at::Tensor));
  AGGREGATE(Batch, MEMBER(rows, Rows), MEMBER(tokens, at::Tensor), MEMBER(positions, at::Tensor),
            MEMBER(types, at::Tensor), MEMBER(outputs, Rows), MEMBER(output_index, at::Tensor),
            MEMBER(targets, at::Tensor), MEMBER(angles, RotaryAngles));
  FUNCTION(pack, Batch(std::span<const SequenceInput>, const Architecture&, at::Device));
  static_assert(kCopyable<SequenceInput, Rows, Batch>);
}
}  // namespace compat

#include <lockstep/models/parameters.h>
namespace compat {
TEST(Declarations, ModelsParameters) {
  static_assert(kParameterAlignment == 256);
  FUNCTION(round_up, std::int64_t(std::int64_t, std::int64_t));
  static_assert(count_from_zero(ParameterRole::kMatrix, ParameterRole::kVocabulary,
                                ParameterRole::kBias, ParameterRole::kNormScale,
                                ParameterRole::kAdapterDown, ParameterRole::kAdapterUp));
  AGGREGATE(Adaptation, MEMBER(down, Parameter*), MEMBER(up, Parameter*), MEMBER(scale, double),
            MEMBER(transposed, bool));
  DEFAULTS(Adaptation, it.down == nullptr, it.up == nullptr, it.scale == 0, !it.transposed);
  METHOD(elements, std::int64_t(const Parameter&));
  METHOD(padded_shape, std::vector<std::int64_t>(const Parameter&));
  METHOD(is_matrix, bool(const Parameter&));
  METHOD(is_adapter, bool(const Parameter&));
  METHOD(decays, bool(const Parameter&));
  METHOD(merged_rows, at::Tensor(const Parameter&, std::int64_t, std::int64_t));
  METHOD(claim_gradient, bool(Parameter&));
  METHOD(add_gradient, void(Parameter&, const at::Tensor&));
  AGGREGATE(Parameter, MEMBER(name, std::string), MEMBER(shape, std::vector<std::int64_t>),
            MEMBER(role, ParameterRole), MEMBER(init_std, double), MEMBER(frozen, bool),
            MEMBER(offset, std::int64_t), MEMBER(adaptation, std::optional<Adaptation>),
            MEMBER(product_dtype, at::ScalarType), MEMBER(value, at::Tensor),
            MEMBER(operand, at::Tensor), MEMBER(gradient, at::Tensor), MEMBER(has_gradient, bool));
  DEFAULTS(Parameter, it.role == ParameterRole::kMatrix, it.init_std == 0, !it.frozen,
           it.offset == 0, it.product_dtype == at::kFloat, !it.has_gradient);
  FUNCTION(Parameters, Parameters());
  CONSTRUCTOR(Parameters, std::optional<at::ScalarType>);
  METHOD(stop_freezing, void(Parameters&));
  METHOD(add, Parameter & (Parameters&, std::string, std::vector<std::int64_t>, ParameterRole));
  METHOD(add,
         Parameter & (Parameters&, std::string, std::vector<std::int64_t>, ParameterRole, double));
  METHOD(allocate, void(Parameters&, at::Device, at::ScalarType, int));
  METHOD(allocate_gradients, void(Parameters&));
  METHOD(refresh_operands, void(const Parameters&));
  METHOD(forget_gradients, void(Parameters&));
  METHOD(values, const at::Tensor&(const Parameters&));
  METHOD(gradients, const at::Tensor&(const Parameters&));
  METHOD(end_offset, std::int64_t(const Parameters&));
  METHOD(elements, std::int64_t(const Parameters&));
  METHOD(frozen, const std::deque<Parameter>&(const Parameters&));
  METHOD(frozen_bytes, std::int64_t(const Parameters&));
  METHOD(model_weights, std::vector<const Parameter*>(const Parameters&));
  TYPE_OF(*std::declval<const Parameters&>().begin(), const Parameter&);
  static_assert(kCopyable<Adaptation, Parameter>);
}
}  // namespace compat

#include <lockstep/models/pass.h>
namespace compat {
TEST(Declarations, ModelsPass) {
  AGGREGATE(KeyValueCache, MEMBER(entries, at::Tensor), MEMBER(seen, Sequences));
  METHOD(keep, void(Pass&, const at::Tensor&));
  METHOD(take, at::Tensor(Pass&));
  AGGREGATE(Pass, MEMBER(ops, const Ops*), MEMBER(batch, const Batch*), MEMBER(training, bool),
            MEMBER(recompute, bool), MEMBER(fused_dropout_seed, std::uint64_t),
            MEMBER(cache, const KeyValueCache*),
            MEMBER(gradients_final_from, std::function<void(std::int64_t)>),
            MEMBER(turned, std::function<void(bool)>), MEMBER(kept, std::vector<at::Tensor>),
            MEMBER(keeping, bool));
  DEFAULTS(Pass, it.ops == nullptr, it.batch == nullptr, !it.training, !it.recompute,
           it.fused_dropout_seed == 0, it.cache == nullptr, it.turned != nullptr, it.keeping);
  static_assert(kCopyable<KeyValueCache, Pass>);
}
}  // namespace compat

#include <lockstep/models/layers.h>
namespace compat {
TEST(Declarations, ModelsLayers) {
  CONSTRUCTOR(Norm, Parameters&, const Architecture&, const std::string&, std::int64_t);
  METHOD(forward, at::Tensor(const Norm&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const Norm&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const Norm&, const at::Tensor&, Pass&, const at::Tensor&));
  CONSTRUCTOR(Embedding, Parameter&, std::int64_t);
  METHOD(table, Parameter & (const Embedding&));
  METHOD(forward, at::Tensor(const Embedding&, const at::Tensor&));
  METHOD(backward, void(const Embedding&, const at::Tensor&, const at::Tensor&));
  METHOD(mask, DropoutMask(const Dropout&, const Rows&, const Pass&));
  METHOD(apply,
         at::Tensor(const Dropout&, const at::Tensor&, const Rows&, const Pass&, at::ScalarType));
  METHOD(add_to, at::Tensor(const Dropout&, const at::Tensor&, const at::Tensor&, const Rows&,
                            const Pass&));
  AGGREGATE(Dropout, MEMBER(site, std::uint32_t), MEMBER(rate, double));
  DEFAULTS(Dropout, it.site == 0, it.rate == 0);
  METHOD(forward, at::Tensor(const Nonlinearity&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const Nonlinearity&, const at::Tensor&, Pass&));
  AGGREGATE(Nonlinearity, MEMBER(kind, Activation));
  DEFAULTS(Nonlinearity, it.kind == Activation::kGelu);
  static_assert(kCopyable<Norm, Embedding, Dropout, Nonlinearity>);
}
}  // namespace compat

#include <lockstep/models/linear.h>
namespace compat {
TEST(Declarations, ModelsLinear) {
  AGGREGATE(LinearOptions, MEMBER(init_std, double), MEMBER(bias, bool));
  DEFAULTS(LinearOptions, it.init_std == 0.02, it.bias);
  CONSTRUCTOR(Linear, Parameters&, const Architecture&, const std::string&, std::int64_t,
              std::int64_t, const LinearOptions&);
  METHOD(dtype, at::ScalarType(const Linear&));
  METHOD(forward, at::Tensor(const Linear&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const Linear&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const Linear&, const at::Tensor&, Pass&, const at::Tensor&));
  static_assert(kCopyable<LinearOptions, Linear>);
}
}  // namespace compat

#include <lockstep/models/feed_forward.h>
namespace compat {
TEST(Declarations, ModelsFeedForward) {
  CONSTRUCTOR(FeedForward, Parameters&, const Architecture&, const std::string&);
  METHOD(dtype, at::ScalarType(const FeedForward&));
  METHOD(forward, at::Tensor(const FeedForward&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const FeedForward&, const at::Tensor&, Pass&));
  static_assert(kCopyable<FeedForward>);
}
}  // namespace compat

#include <lockstep/models/self_attention.h>
namespace compat {
TEST(Declarations, ModelsSelfAttention) {
  CONSTRUCTOR(SelfAttention, Parameters&, const Architecture&, const std::string&, std::int64_t,
              std::uint32_t, bool);
  METHOD(forward, at::Tensor(const SelfAttention&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const SelfAttention&, const at::Tensor&, Pass&));
  static_assert(kCopyable<SelfAttention>);
}
}  // namespace compat

#include <lockstep/models/block.h>
namespace compat {
TEST(Declarations, ModelsBlock) {
  static_assert(count_from_zero(DropoutSite::kEmbeddingSite, DropoutSite::kHeadInputSite,
                                DropoutSite::kHeadOutputSite, DropoutSite::kFirstBlockSite));
  CONSTRUCTOR(Block, Parameters&, const Architecture&, std::int64_t, bool);
  METHOD(offset, std::int64_t(const Block&));
  METHOD(forward, at::Tensor(const Block&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const Block&, const at::Tensor&, Pass&));
  static_assert(kCopyable<Block>);
}
}  // namespace compat

#include <lockstep/models/config.h>
namespace compat {
TEST(Declarations, ModelsConfig) {
  CONSTRUCTOR(ModelConfig, nlohmann::json, std::string);
  FUNCTION(ModelConfig::read, ModelConfig(const fs::path&));
  METHOD(fill_defaults, void(ModelConfig&, std::string_view));
  METHOD(override, void(ModelConfig&, std::string_view));
  METHOD(has, bool(const ModelConfig&, const std::string&));
  METHOD(integer, std::int64_t(const ModelConfig&, const std::string&));
  METHOD(integer, std::int64_t(const ModelConfig&, const std::string&, std::int64_t));
  METHOD(layer_count, std::int64_t(const ModelConfig&, const std::string&));
  METHOD(number, double(const ModelConfig&, const std::string&));
  METHOD(dropout_rate, double(const ModelConfig&, const std::string&));
  METHOD(flag, bool(const ModelConfig&, const std::string&));
  METHOD(text, std::string(const ModelConfig&, const std::string&));
  METHOD(activation, Activation(const ModelConfig&, const std::string&));
  METHOD(require, void(const ModelConfig&, const std::string&, const nlohmann::json&));
  METHOD(refuse, void(const ModelConfig&, const std::string&, std::string_view));
  METHOD(values, nlohmann::json & (ModelConfig&));
  METHOD(values, const nlohmann::json&(const ModelConfig&));
  METHOD(source, const std::string&(const ModelConfig&));
  static_assert(kCopyable<ModelConfig>);
}
}  // namespace compat

#include <lockstep/models/family.h>
namespace compat {
TEST(Declarations, ModelsFamily) {
  AGGREGATE(Family, MEMBER(model_type, std::string_view), MEMBER(class_name, std::string_view),
            MEMBER(defaults, std::string), MEMBER(dropout_keys, std::vector<std::string>),
            MEMBER(describe, Architecture (*)(ModelConfig&)));
  FUNCTION(find_family, Family(const ModelConfig&));
  static_assert(kCopyable<Family>);
}
}  // namespace compat

#include <lockstep/models/heads.h>
namespace compat {
TEST(Declarations, ModelsHeads) {
  CONSTRUCTOR(TokenHead, Parameter&);
  FUNCTION(TokenHead::logit_budget, std::int64_t(at::Device));
  METHOD(logits, at::Tensor(const TokenHead&, const at::Tensor&, const Pass&));
  AGGREGATE(TokenHead::Loss, MEMBER(sum, at::Tensor), MEMBER(d_hidden, at::Tensor));
  METHOD(loss,
         TokenHead::Loss(const TokenHead&, const at::Tensor&, const Pass&, const at::Tensor&));
  CONSTRUCTOR(ClassifierHead, Parameters&, const Architecture&);
  METHOD(forward, at::Tensor(const ClassifierHead&, const at::Tensor&, Pass&));
  METHOD(backward, at::Tensor(const ClassifierHead&, const at::Tensor&, Pass&));
  static_assert(kCopyable<TokenHead::Loss, TokenHead, ClassifierHead>);
}
}  // namespace compat

#include <lockstep/models/transformer.h>
namespace compat {
TEST(Declarations, ModelsTransformer) {
  CONSTRUCTOR(Transformer, Parameters&, const Architecture&);
  METHOD(token_table, Parameter & (const Transformer&));
  METHOD(forward, at::Tensor(const Transformer&, Pass&));
  METHOD(backward, void(const Transformer&, const at::Tensor&, Pass&));
  static_assert(kCopyable<Transformer>);
}
}  // namespace compat

#include <lockstep/models/model.h>
namespace compat {
TEST(Declarations, ModelsModel) {
  CONSTRUCTOR(Model, Architecture);
  METHOD(device, at::Device(const Model&));
  TYPE_OF(Model::architecture, Architecture);
  TYPE_OF(Model::parameters, Parameters);
  TYPE_OF(Model::body, Transformer);
  TYPE_OF(Model::token_head, std::optional<TokenHead>);
  TYPE_OF(Model::classifier, std::optional<ClassifierHead>);
}
}  // namespace compat

#include <lockstep/models/source.h>
namespace compat {
TEST(Declarations, ModelsSource) {
  METHOD(vocabulary_grew, bool(const ModelSource&));
  METHOD(end_tokens, std::set<TokenId>(const ModelSource&));
  METHOD(files, std::map<std::string, std::string>(const ModelSource&));
  AGGREGATE(ModelSource, MEMBER(folder, fs::path), MEMBER(weights, std::optional<Weights>),
            MEMBER(config, ModelConfig), MEMBER(tokenizer, Tokenizer),
            MEMBER(architecture, Architecture), MEMBER(stored_vocabulary, std::int64_t),
            MEMBER(new_head, bool), MEMBER(was_classifier, bool),
            MEMBER(generation_config, nlohmann::json));
  FUNCTION(open_model_source,
           ModelSource(const ModelSettings&, const Environment&, const Heartbeat&));
  FUNCTION(open_tokenizer, Tokenizer(const ModelSettings&, const Environment&, const Heartbeat&));
  static_assert(kMovable<ModelSource>);
}
}  // namespace compat

#include <lockstep/models/loading.h>
namespace compat {
TEST(Declarations, ModelsLoading) {
  FUNCTION(load_parameters,
           void(const Model&, const ModelSource&, std::uint64_t, const Heartbeat&));
  FUNCTION(stores_separate_head, bool(const ModelSource&));
  FUNCTION(stored_labels, std::optional<std::int64_t>(const ModelSource&));
}
}  // namespace compat

#include <lockstep/models/lora.h>
namespace compat {
TEST(Declarations, ModelsLora) {
  FUNCTION(apply_lora, void(ModelSource&, const Job&));
  FUNCTION(peft_config, std::string(const Architecture&, const ModelSettings&));
}
}  // namespace compat
