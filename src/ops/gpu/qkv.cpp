#include "lockstep/ops/detail/qkv.h"

#include "launch.h"

namespace lockstep::gpu {
namespace {

/// The kernel implements QK-norm only as RMSNorm, which is what every model family uses. Nor
/// does any have a head that it cannot halve.
bool needs_composed(const QkvProblem& p) {
  if (!p.has_rope()) return false;
  const std::int64_t size = p.projected.q.size(2);
  const bool is_partial = 2 * p.angles.cosines.size(1) < size;
  return p.query_norm.bias.defined() ||
         (is_partial && (size > kernels::Rope::kLargestPartialHead || size % 2 != 0));
}

kernels::Rope rope_of(Launch& launch, const QkvProblem& p, bool backward) {
  const at::Tensor& q = p.projected.q;
  TORCH_CHECK(q.size(2) <= kernels::Rope::kLargestHead, "a head is too large for the RoPE kernel");
  return {.element = element_of(q.scalar_type()),
          .cosines = launch.pointer<float>(p.angles.cosines),
          .sines = launch.pointer<float>(p.angles.sines),
          .epsilon = static_cast<float>(p.epsilon),
          .backward = backward,
          .rows = size_of(q, 0),
          .head_size = size_of(q, 2),
          .rotated = 2 * size_of(p.angles.cosines, 1)};
}

kernels::Rope::Part part_of(Launch& launch, const at::Tensor& from, const at::Tensor& to,
                            const HeadNorm& norm) {
  return {.from = launch.heads(from, to.scalar_type()),
          .to = launch.heads(to, to.scalar_type()),
          .norm_weight = launch.pointer<float>(norm.weight),
          .heads = size_of(to, 1)};
}

Qkv qkv_forward(const Ops& ops, const QkvProblem& p) {
  if (!p.has_rope()) return p.projected;
  if (needs_composed(p)) return composed::qkv().forward(ops, p);
  const auto& [q, k, v] = p.projected;
  Qkv result = p.has_norm() ? Qkv{q.new_empty(q.sizes()), k.new_empty(k.sizes()), v} : p.projected;
  Launch launch;
  kernels::Rope arguments = rope_of(launch, p, /*backward=*/false);
  arguments.q = part_of(launch, q, result.q, p.query_norm);
  arguments.k = part_of(launch, k, result.k, p.key_norm);
  launch.run("lockstep::rope_forward", arguments);
  return result;
}

void rope_backward(const QkvProblem& p, const Qkv& from, const Qkv& to, const QkvSlots& slots) {
  Launch launch;
  ColumnSums sums = ColumnSums::of_tiles(to.k.size(0));
  const auto part = [&](at::Tensor Qkv::* which, const HeadNorm& norm, const QkvSlots::Part& own) {
    kernels::Rope::Part result = part_of(launch, from.*which, to.*which, norm);
    if (norm.weight.defined())
      result.normalized = launch.heads(p.projected.*which, to.q.scalar_type());
    result.bias_partials = sums.partials(launch, own.bias);
    result.norm_partials = sums.partials(launch, own.norm_weight, result.heads);
    return result;
  };
  kernels::Rope arguments = rope_of(launch, p, /*backward=*/true);
  arguments.q = part(&Qkv::q, p.query_norm, slots.q);
  arguments.k = part(&Qkv::k, p.key_norm, slots.k);
  arguments.v = part(&Qkv::v, {}, slots.v);
  arguments.partial_rows = sums.partial_rows();
  launch.run("lockstep::rope_backward", arguments);
  sums.finish();
}

void copy_backward(const Qkv& from, const Qkv& to, const QkvSlots& slots) {
  const at::ScalarType dtype = to.q.scalar_type();
  Launch launch;
  ColumnSums sums = ColumnSums::of_tiles(to.k.size(0));
  const auto job = [&](at::Tensor Qkv::* which, const GradientSlot& bias) {
    const at::Tensor& place = to.*which;
    return kernels::CopyColumns::Job{launch.matrix(from.*which, dtype), launch.matrix(place, dtype),
                                     sums.partials(launch, bias), size_of(place, 0),
                                     size_of(place, 1) * size_of(place, 2)};
  };
  const kernels::CopyColumns arguments{
      .element = element_of(dtype),
      .jobs = {job(&Qkv::q, slots.q.bias), job(&Qkv::k, slots.k.bias), job(&Qkv::v, slots.v.bias)},
      .job_count = 3,
      .partial_rows = sums.partial_rows()};
  launch.run("lockstep::copy_columns", arguments);
  sums.finish();
}

void qkv_backward(const Ops& ops, const QkvProblem& p, const Qkv& from, const Qkv& to,
                  const QkvSlots& slots) {
  if (needs_composed(p)) return composed::qkv().backward(ops, p, from, to, slots);
  return p.has_rope() ? rope_backward(p, from, to, slots) : copy_backward(from, to, slots);
}

}  // namespace

QkvOp qkv() { return {qkv_forward, qkv_backward}; }

}  // namespace lockstep::gpu
