// Counts the bytes that each op's launches read and write, from its operands. Loading this library
// into a program on the null GPU starts the count.
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#include "mock/hooks.h"

namespace null_gpu {
namespace {

constexpr std::array kProducts = {"aten::mm",
                                  "aten::addmm",
                                  "aten::addmm_",
                                  "aten::bmm",
                                  "aten::baddbmm",
                                  "aten::baddbmm_",
                                  "aten::mv",
                                  "aten::addmv",
                                  "aten::addmv_",
                                  "aten::dot",
                                  "aten::_addmm_activation"};
/// These ops overwrite their first argument without reading it.
constexpr std::array kOverwrites = {
    "aten::copy_",    "aten::fill_",      "aten::zero_",          "aten::normal_",
    "aten::uniform_", "aten::bernoulli_", "aten::_foreach_copy_", "aten::_foreach_zero_"};
/// These read only as much of their first argument as they return.
constexpr std::array kGathers = {"aten::index_select", "aten::index", "aten::gather"};
/// These touch only as much of their first argument as they are given.
constexpr std::array kScatters = {"aten::index_add_", "aten::index_copy_", "aten::index_put_",
                                  "aten::_index_put_impl_"};
/// These read one element of each row of their scores.
constexpr std::array kPicks = {"aten::nll_loss_forward"};

template <class Names>
bool is_one_of(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::atomic<c10::DeviceIndex> used_device = -1;

/// A broadcast dimension counts once.
std::int64_t bytes_of(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda() || tensor.numel() == 0) return 0;
  used_device = tensor.device().index();
  std::int64_t bytes = tensor.element_size();
  for (std::int64_t i = 0; i < tensor.dim(); ++i) {
    if (tensor.stride(i) != 0) bytes *= tensor.size(i);
  }
  return bytes;
}

std::int64_t bytes_of(const c10::IValue& value) {
  if (value.isTensor()) return bytes_of(value.toTensor());
  std::int64_t bytes = 0;
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) bytes += bytes_of(item);
  }
  return bytes;
}

std::int64_t bytes_of(c10::ArrayRef<const c10::IValue> values) {
  std::int64_t bytes = 0;
  for (const c10::IValue& value : values) bytes += bytes_of(value);
  return bytes;
}

/// What an ATen op moves, apart from the tensors that it returns.
std::int64_t argument_bytes(const c10::FunctionSchema& schema,
                            c10::ArrayRef<const c10::IValue> inputs) {
  const std::string& name = schema.name();
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    const bool written = argument.alias_info() != nullptr && argument.alias_info()->isWrite();
    const bool partly_used =
        is_one_of(kGathers, name) || is_one_of(kScatters, name) || is_one_of(kPicks, name);
    if (i == 0 && partly_used) continue;
    const bool read = !argument.is_out() && !(i == 0 && is_one_of(kOverwrites, name));
    // An `out` may still be empty. It is returned, and counted then.
    const bool counts_as_written = written && !(argument.is_out() && !schema.returns().empty());
    bytes += bytes_of(inputs[i]) * (int{read} + int{counts_as_written});
  }
  // At most, a scatter reads and writes the rows that it indexes.
  if (is_one_of(kScatters, name)) bytes *= 3;
  return bytes;
}

struct Call final : at::ObserverContext {
  Call* caller = nullptr;
  std::string part = "other";
  std::string group = "elementwise";
  std::int64_t launches_before = null_gpu_thread_launches();
  std::int64_t inner_launches = 0;
  std::int64_t bytes = 0;
  /// How many times an op reads or writes the tensors that it returns.
  int output_uses = 0;
};

thread_local Call* innermost = nullptr;

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& function) {
  constexpr std::string_view kOwn = "lockstep::";
  auto call = std::make_unique<Call>();
  call->caller = std::exchange(innermost, call.get());
  if (call->caller != nullptr) {
    call->part = call->caller->part;
    call->group = call->caller->group;
  }
  const std::string_view name = function.name();
  if (function.scope() == at::RecordScope::USER_SCOPE) {
    if (name.starts_with(kOwn)) call->part = name.substr(kOwn.size());
    return call;
  }
  if (call->group == "elementwise") {
    if (is_one_of(kProducts, name)) call->group = "products";
    if (name.find("attention") != std::string_view::npos) call->group = "attention";
  }
  if (const auto schema = function.operator_schema()) {
    call->bytes = argument_bytes(*schema, function.inputs());
    const auto& arguments = schema->arguments();
    const bool in_place =
        !arguments.empty() && arguments[0].alias_info() != nullptr && !arguments[0].is_out();
    if (!in_place) call->output_uses = is_one_of(kGathers, name) ? 2 : 1;
  } else {
    // One of Lockstep's kernels, which lists each tensor once for reading and once for writing.
    call->bytes = bytes_of(function.inputs());
  }
  return call;
}

void leave(const at::RecordFunction& function, at::ObserverContext* context) {
  const Call& call = *static_cast<Call*>(context);
  innermost = call.caller;
  const std::int64_t launches = null_gpu_thread_launches() - call.launches_before;
  if (call.caller != nullptr) call.caller->inner_launches += launches;
  // A launch directly in a range has no operands to count, and shows as missing from the total.
  if (launches == call.inner_launches || function.scope() == at::RecordScope::USER_SCOPE) return;
  std::int64_t bytes = call.bytes;
  for (const c10::IValue& output : function.outputs()) bytes += call.output_uses * bytes_of(output);
  const std::string name = call.part + " " + call.group + " " + function.name();
  null_gpu_tally("traffic", name.c_str(), launches - call.inner_launches, bytes);
}

void note_peak_memory() {
  if (used_device < 0) return;
  const auto statistics = c10::getDeviceAllocator(at::kCUDA)->getDeviceStats(used_device);
  null_gpu_tally("allocated", "peak", 1, statistics.allocated_bytes[0].peak);
}

[[gnu::constructor]] void start_counting() {
  at::addGlobalCallback(at::RecordFunctionCallback(enter, leave)
                            .needsInputs(true)
                            .needsOutputs(true)
                            .scopes({at::RecordScope::FUNCTION, at::RecordScope::USER_SCOPE}));
  null_gpu_on_step(note_peak_memory);
}

}  // namespace
}  // namespace null_gpu
