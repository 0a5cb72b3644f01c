#include "lockstep/ops/detail/multi_tensor.h"

#include "launch.h"
#include "lockstep/base/rounding.h"

namespace lockstep {
namespace gpu {
namespace {

/// For a tensor that a kernel both reads and writes.
void* updated(Launch& launch, const at::Tensor& tensor, at::ScalarType dtype) {
  launch.pointer(tensor, dtype);
  return launch.pointer(tensor, dtype);
}

float* updated(Launch& launch, const at::Tensor& tensor) {
  return static_cast<float*>(updated(launch, tensor, at::kFloat));
}

at::ScalarType type_or_float(const at::Tensor& operands) {
  return operands.defined() ? operands.scalar_type() : at::kFloat;
}

template <class Arguments, class Step>
void read_scalars(Launch& launch, Arguments& arguments, const Step& step) {
  arguments.count = launch.pointer<float>(step.count);
  arguments.divisor = launch.pointer<float>(step.divisor);
  arguments.skip = launch.pointer<float>(step.skip);
}

AdamUpdate prepare_adamw(const std::vector<AdamPiece>& pieces) {
  const at::Device device = pieces[0].tensors.values.device();
  const auto cast =
      std::ranges::find_if(pieces, [](auto& piece) { return piece.operands.defined(); });
  const at::ScalarType dtype = cast == pieces.end() ? at::kFloat : cast->operands.scalar_type();
  const bool quantized = pieces[0].quantized();
  const at::ScalarType moments = quantized ? at::kByte : at::kFloat;
  Launch prepared;
  std::vector<kernels::AdamW::Tensor> tensors;
  std::vector<kernels::Chunk> chunks;
  for (const auto& [t, operands, decays] : pieces) {
    TORCH_CHECK(!quantized || t.values.numel() % arithmetic::kQuantizationBlock == 0);
    add_chunks(chunks, tensors.size(), divide_up(t.values.numel(), kernels::AdamW::kChunk));
    tensors.push_back({updated(prepared, t.values), prepared.pointer<float>(t.gradients),
                       prepared.pointer(operands, dtype), updated(prepared, t.first, moments),
                       updated(prepared, t.second, moments), updated(prepared, t.first_scales),
                       updated(prepared, t.second_scales), t.values.numel(), decays});
  }
  const kernels::AdamW fixed{.element = element_of(dtype),
                             .tensors = prepared.table(tensors, device),
                             .chunks = prepared.table(chunks, device),
                             .chunk_count = static_cast<int>(chunks.size())};
  return [=](const AdamStep& step, const std::vector<std::uint32_t>& rounding_keys) {
    Launch launch = prepared;
    kernels::AdamW arguments = fixed;
    if (quantized) arguments.rounding_keys = launch.table(rounding_keys, device);
    read_scalars(launch, arguments, step);
    arguments.rates = step.rates;
    launch.run("lockstep::adamw", arguments);
  };
}

}  // namespace

std::function<at::Tensor()> squared_norm(const Ops& /*ops*/,
                                         const std::vector<at::Tensor>& tensors) {
  Launch launch;
  std::vector<kernels::SquaredNorm::Tensor> table;
  std::vector<kernels::Chunk> chunks;
  for (const at::Tensor& tensor : tensors) {
    add_chunks(chunks, table.size(), divide_up(tensor.numel(), kernels::SquaredNorm::kChunk));
    table.push_back({launch.pointer<float>(tensor), tensor.numel()});
  }
  const at::Tensor partials = tensors[0].new_empty({std::ssize(chunks)});
  const kernels::SquaredNorm arguments{launch.table(table, partials.device()),
                                       launch.table(chunks, partials.device()),
                                       launch.pointer<float>(partials), size_of(partials, 0)};
  return [=] {
    launch.run("lockstep::squared_norm", arguments);
    return partials.sum();
  };
}

AdamUpdate multi_adamw(const Ops& ops, const std::vector<AdamPiece>& pieces) {
  // A rank's shard of a tiny model can be all padding.
  return pieces.empty() ? composed::multi_adamw(ops, {}) : prepare_adamw(pieces);
}

AdafactorUpdate adafactor(const Ops& /*ops*/, const std::vector<AdafactorTensor>& tensors) {
  using kernels::Adafactor;
  const at::Tensor like = tensors[0].values;
  const at::ScalarType dtype = type_or_float(tensors[0].operands);
  Launch reading;  // All but the last stage leave the values alone.
  Launch writing;
  std::vector<Adafactor::Tensor> table;
  std::vector<kernels::Chunk> chunks;
  std::int64_t partial_floats = 0;
  for (const AdafactorTensor& t : tensors) {
    const int rows = t.row_averages.defined() ? size_of(t.values, 0) : 1;
    const int columns = size_of(t.values, -1);
    writing.pointer<float>(t.gradients);
    table.push_back({updated(writing, t.values), reading.pointer<float>(t.gradients),
                     writing.pointer(t.operands, dtype), reading.pointer<float>(t.row_averages),
                     reading.pointer<float>(t.column_averages), partial_floats, rows, columns,
                     static_cast<int>(chunks.size()), t.decays});
    const std::int64_t row_tiles = divide_up(rows, Adafactor::kTile);
    const std::int64_t column_tiles = divide_up(columns, Adafactor::kTile);
    add_chunks(chunks, table.size() - 1, row_tiles * column_tiles);
    partial_floats += (column_tiles * rows) + (row_tiles * columns);
  }
  const Adafactor fixed{
      .element = element_of(dtype),
      .tensors = reading.table(table, like.device()),
      .chunks = reading.table(chunks, like.device()),
      .row_means = reading.pointer<float>(like.new_empty({std::ssize(table)})),
      .update_squares = reading.pointer<float>(like.new_empty({std::ssize(chunks)})),
      .epsilon = AdafactorStep::kEpsilon,
      .decay_power = AdafactorStep::kDecayPower,
      .tensor_count = static_cast<int>(table.size()),
      .chunk_count = static_cast<int>(chunks.size())};
  return [=](const AdafactorStep& step) {
    // Allocated per step, after the activations are freed, to keep peak memory down.
    Launch averaging;
    Adafactor arguments = fixed;
    arguments.partials = averaging.pointer<float>(like.new_empty({partial_floats}));
    read_scalars(averaging, arguments, step);
    arguments.learning_rate = static_cast<float>(step.learning_rate);
    arguments.weight_decay = static_cast<float>(step.weight_decay);
    const auto run = [&](Adafactor::Stage stage, const Launch& launch, const char* name) {
      arguments.stage = stage;
      launch.run(name, arguments);
    };
    run(Adafactor::Stage::kSumSquares, reading, "lockstep::adafactor_sum_squares");
    run(Adafactor::Stage::kUpdateAverages, averaging, "lockstep::adafactor_update_averages");
    run(Adafactor::Stage::kMeasureUpdate, reading, "lockstep::adafactor_measure_update");
    run(Adafactor::Stage::kApply, writing, "lockstep::adafactor_apply");
  };
}

}  // namespace gpu

void cuda::adamw_8bit(const QuantizedAdamTensors& tensors, const AdamStep& step,
                      std::uint32_t rounding_key) {
  gpu::prepare_adamw({{tensors, {}, /*decays=*/true}})(step, {rounding_key});
}

}  // namespace lockstep
