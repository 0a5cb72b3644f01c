#include <ATen/EmptyTensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "lockstep/ops/matmul.h"
#include "lockstep/ops/norm.h"
#include "stand_in.h"
#include "timeline.h"

namespace lockstep::stand_in {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

bool on_device(const at::Tensor& tensor) {
  return tensor.defined() && tensor.device().type() == kType;
}

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(size, c10::GetAllocator(kType), kKeys,
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(size, stride, c10::GetAllocator(kType), kKeys,
                                           c10::dtype_or_default(dtype));
}

at::Tensor allocate_like(const at::Tensor& host) {
  return empty_strided(host.sizes(), host.strides(), host.scalar_type(), {}, {}, {});
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): ATen fixes the signature.
const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size,
                         std::optional<at::MemoryFormat> format) {
  if (self.sizes() == size) return self;
  if (self.numel() == 0)
    self.unsafeGetTensorImpl()->set_storage_keep_dtype(
        empty(size, self.scalar_type(), {}, {}, {}, format).storage());
  TORCH_CHECK(self.numel() == 0 || self.numel() >= c10::multiply_integers(size),
              "the mock accelerator cannot grow a tensor");
  self.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  return self;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  Timeline& timeline = Timeline::instance();
  timeline.note_compute();
  const bool crosses = on_device(from) != on_device(to);
  const bool is_async = non_blocking && is_pinned((on_device(from) ? to : from).data_ptr());
  if (crosses && !is_async) ++timeline.counts.blocking_transfers;
  if (is_async && !on_device(to)) {
    timeline.queue_download([to, value = on_host(from).clone()] { to.copy_(value); });
  } else {
    on_host(to).copy_(on_host(from));
  }
  return to;
}

at::Scalar read_scalar(const at::Tensor& self) {
  ++Timeline::instance().counts.blocking_transfers;
  return on_host(self).item();
}

/// Calls `replace` on each tensor in an argument or a result.
c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& replace) {
  if (value.isTensor()) return value.toTensor().defined() ? replace(value.toTensor()) : value;
  if (!value.isTensorList()) return value;
  std::vector<at::Tensor> tensors = value.toTensorVector();
  for (at::Tensor& tensor : tensors) tensor = replace(tensor);
  return tensors;
}

/// ATen has no CPU kernel for the fused RMSNorm backward, so use the reference implementation.
bool run_fused_norm(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  if (op.schema().name() != "aten::_fused_rms_norm_backward") return false;
  const auto tensor = [&](const char* name) {
    return stack[op.schema().argumentIndexWithName(name).value()].toTensor();
  };
  const NormGradients d =
      reference::norm().backward({tensor("input"), tensor("weight")},
                                 {{}, tensor("rstd").view({-1, 1})}, tensor("grad_out"), {});
  stack = {d.x, d.weight};
  return true;
}

/// ATen has no CPU kernel for a half-precision matmul with an fp32 output either.
bool run_matmul_to_fp32(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  if (op.schema().overload_name() != "dtype_out" || !op.schema().name().ends_with("mm"))
    return false;
  const std::size_t first = op.schema().name() == "aten::addmm" ? 1 : 0;
  const at::Tensor a = stack[first].toTensor();
  const at::Tensor b = stack[first + 1].toTensor();
  if (a.scalar_type() != b.scalar_type()) violation("a matmul of two different dtypes");
  const at::Tensor out = stack.back().toTensor();
  reference::matmul(out, a.to(at::kFloat), b, first == 1 ? stack[0].toTensor() : at::Tensor());
  stack = {out};
  return true;
}

/// Runs the CPU's kernel on the same memory.
void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string& name = op.schema().name();
  // On CUDA, these ops synchronize with the host to learn their result's size, or to return a bool.
  if (op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output))
    ++Timeline::instance().counts.blocking_transfers;
  Timeline::instance().note_compute();

  std::vector<std::pair<at::Tensor, at::Tensor>> aliases;  // On the device, on the host.
  torch::jit::Stack call = torch::jit::pop(*stack, op.schema().arguments().size());
  for (c10::IValue& argument : call) {
    if (argument.isDevice()) argument = at::Device(at::kCPU);
    argument = map_tensors(argument, [&](const at::Tensor& tensor) {
      if (!on_device(tensor) && tensor.dim() > 0) violation(name + " mixes devices");
      if (!on_device(tensor)) return tensor;
      // An empty output is one that the kernel will resize.
      const bool unsized = tensor.numel() == 0;
      return aliases.emplace_back(tensor, unsized ? on_host(tensor).clone() : on_host(tensor))
          .second;
    });
  }
  if (!run_fused_attention(op, call) && !run_fused_norm(op, call) && !run_matmul_to_fp32(op, call))
    op.callBoxed(call);
  for (const auto& [device, host] : aliases) {
    if (device.sizes() != host.sizes()) on_host(resize(device, host.sizes(), {})).copy_(host);
  }
  for (const c10::IValue& result : call) {
    stack->push_back(map_tensors(result, [&](const at::Tensor& tensor) {
      for (const auto& [device, host] : aliases) {
        if (host.is_same(tensor)) return device;
      }
      at::Tensor fresh = allocate_like(tensor);
      on_host(fresh).copy_(tensor);
      return fresh;
    }));
  }
}

}  // namespace

at::Tensor on_host(const at::Tensor& tensor) {
  if (!on_device(tensor)) return tensor;
  const std::size_t extent =
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
  Timeline::instance().touch({static_cast<const std::byte*>(tensor.data_ptr()), extent});
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                       at::dtype(tensor.scalar_type()));
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("_copy_from", copy_from);
  library.impl("_local_scalar_dense", read_scalar);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  // CUDA has a kernel for it, where a new device would get a decomposition.
  library.impl("native_layer_norm", torch::CppFunction::makeFromBoxedFunction<&fallback>());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&fallback>());
}

}  // namespace lockstep::stand_in
