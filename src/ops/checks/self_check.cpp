#include "lockstep/ops/self_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>

#include "trials.h"

namespace lockstep {
namespace {

using trials::Inputs;
using trials::Outputs;

/// One op's function pointers within an `Ops`.
using Member = std::span<std::byte> (*)(Ops& ops);

template <auto kMember>
std::span<std::byte> simple(Ops& ops) {
  return std::as_writable_bytes(std::span(&(ops.*kMember), 1));
}

template <auto kMember>
std::span<std::byte> fused(Ops& ops) {
  return std::as_writable_bytes(std::span(&(ops.fused.*kMember), 1));
}

struct Check {
  std::string_view op;
  trials::Trial* run;
  Member member;
  /// The maximum relative error; 0 for the default of the target's dtype.
  double tolerance = 0;
};

constexpr double kFloatTolerance = 1e-4;
/// A difference in the last bit can move an 8-bit moment to the next code.
constexpr double kQuantizedTolerance = 5e-3;

constexpr std::array kChecks = {
    Check{"matmul", trials::matmul, simple<&Ops::matmul>},
    Check{"activation", trials::activation, simple<&Ops::activation>},
    Check{"norm", trials::norm, simple<&Ops::norm>, kFloatTolerance},
    Check{"rotary", trials::rotary, simple<&Ops::rotary>},
    Check{"dropout", trials::dropout, simple<&Ops::dropout>},
    Check{"attention", trials::attention, simple<&Ops::attention>},
    Check{"cross_entropy", trials::cross_entropy, simple<&Ops::cross_entropy>},
    Check{"capped_cross_entropy", trials::capped_cross_entropy,
          fused<&FusedOps::capped_cross_entropy>},
    Check{"residual_norm", trials::residual_norm, fused<&FusedOps::residual_norm>},
    Check{"mlp_activation", trials::mlp_activation, fused<&FusedOps::mlp_activation>},
    Check{"qkv", trials::qkv, fused<&FusedOps::qkv>},
    Check{"squared_norm", trials::squared_norm, fused<&FusedOps::squared_norm>, kFloatTolerance},
    Check{"adafactor", trials::adafactor, fused<&FusedOps::adafactor>, kFloatTolerance},
    Check{"multi_adamw", trials::multi_adamw, fused<&FusedOps::multi_adamw>, kFloatTolerance},
    Check{"dequantize_nf4", trials::dequantize_nf4, fused<&FusedOps::dequantize_nf4>},
    Check{"adamw", trials::adamw, simple<&Ops::adamw>, kFloatTolerance},
    Check{"adamw_8bit", trials::adamw_8bit, simple<&Ops::adamw_8bit>, kFloatTolerance},
};

bool is_used(std::string_view op, const OpsTarget& target) {
  if (op == "cross_entropy") return target.causal;
  if (op == "capped_cross_entropy") return target.capped_logits;
  if (op == "rotary") return target.rotary;
  if (op == "qkv") return target.rotary || !target.device.is_cpu();  // A CPU fuses only RoPE.
  if (op == "dequantize_nf4") return target.nf4;
  if (op == "adafactor") return target.adafactor;
  if (op == "multi_adamw") return !target.adafactor;
  if (op == "adamw") return !target.adafactor && !target.quantized_state;
  return op != "adamw_8bit" || target.quantized_state;
}

bool is_reference(const Check& check, Ops ops) {
  Ops references = reference_ops();
  return std::ranges::equal(check.member(ops), check.member(references));
}

double tolerance_for(const Check& check, const OpsTarget& target) {
  if (target.quantized_state && check.op.find("adamw") != std::string_view::npos)
    return kQuantizedTolerance;
  if (check.tolerance > 0) return check.tolerance;
  // A few units in the last place of the type.
  if (target.dtype == at::kBFloat16) return 2e-2;
  return target.dtype == at::kHalf ? 3e-3 : kFloatTolerance;
}

/// On a GPU the fast matmul and the reference are the same cuBLAS call, so compare against fp64.
void exact_matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                  const at::Tensor& addend) {
  const at::Tensor product = a.to(at::kDouble).mm(b.to(a.scalar_type()).to(at::kDouble));
  out.copy_(addend.defined() ? product.add(addend) : product);
}

OpCheck run(const Check& check, const Ops& ops, const OpsTarget& target) {
  OpCheck result{std::string(check.op)};
  Ops references = reference_ops();
  references.matmul = exact_matmul;
  try {
    Inputs fast_inputs(target);
    Inputs reference_inputs(target);
    const Outputs fast = check.run(ops, fast_inputs);
    const Outputs wanted = check.run(references, reference_inputs);
    double worst = 0;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const at::Tensor expected = wanted[i].to(at::kCPU).to(at::kDouble);
      const at::Tensor error = fast[i].to(at::kCPU).to(at::kDouble).sub(expected);
      const auto relative = error.norm().div(expected.norm()).item<double>();
      if (std::isnan(relative) || relative > worst) worst = relative;
    }
    result.passed = worst <= tolerance_for(check, target);
    result.detail = fmt::format("relative error {:.1e}", worst);
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    result.detail = message.substr(0, std::min<std::size_t>(message.find('\n'), 200));
  }
  return result;
}

}  // namespace

std::vector<OpCheck> check_ops(const Ops& ops, const OpsTarget& target) {
  std::vector<OpCheck> results;
  for (const Check& check : kChecks) {
    if (!is_used(check.op, target)) continue;
    results.push_back(is_reference(check, ops) ? OpCheck{std::string(check.op), true}
                                               : run(check, ops, target));
  }
  return results;
}

void use_twin(Ops& ops, const std::string& op) {
  Ops references = reference_ops();
  for (const Check& check : kChecks) {
    if (check.op == op) std::ranges::copy(check.member(references), check.member(ops).begin());
  }
}

}  // namespace lockstep
