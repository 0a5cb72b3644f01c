#include "lockstep/training/detail/stages.h"

#include <algorithm>
#include <optional>

namespace lockstep {
namespace {

enum class Reads { kNothing, kValues, kOperands };

class StageList {
 public:
  explicit StageList(const WeightLayout& layout) : layout_(&layout) {}

  void add(int group, Reads reads, bool backward) {
    const auto unit = std::ranges::find(layout_->units, group, &WeightUnit::group);
    if (unit == layout_->units.end() || !layout_->is_sharded(*unit)) return;
    const bool trained = !unit->parameters[0]->frozen;
    if (reads == Reads::kNothing && !trained) return;
    Stage stage{static_cast<std::size_t>(unit - layout_->units.begin()),
                layout_->stored_dtype(*unit), layout_->stored_bytes(*unit, unit->length)};
    if (trained && reads == Reads::kOperands) {
      stage.dtype = layout_->dtype;
      stage.bytes = unit->length * static_cast<std::int64_t>(c10::elementSize(stage.dtype));
    }
    if (reads != Reads::kNothing) choose_weight_buffer(stage);
    // A classifier's last block runs backward right after it ran forward.
    if (stages_.empty() || stages_.back().unit != stage.unit) stages_.push_back(stage);
    // A CPU reduces on the cores that compute, so a second buffer would gain little there.
    const int buffers = layout_->target.on_cpu ? 1 : 2;
    if (backward && trained) stages_.back().gradient_buffer = gradient_stages_++ % buffers;
  }

  [[nodiscard]] std::vector<Stage> take() && { return std::move(stages_); }

 private:
  void choose_weight_buffer(Stage& stage) {
    const std::optional content = std::pair(stage.unit, stage.dtype);
    stage.gathers = std::ranges::count(contents_, content) == 0;
    if (contents_[in_use_] != content) in_use_ = 1 - in_use_;
    contents_[in_use_] = content;
    stage.weight_buffer = in_use_;
  }

  const WeightLayout* layout_;
  std::vector<Stage> stages_;
  std::array<std::optional<std::pair<std::size_t, at::ScalarType>>, 2> contents_;
  int in_use_ = 1, gradient_stages_ = 0;
};

}  // namespace

std::vector<Stage> stages_of(const WeightLayout& layout, bool training) {
  if (layout.target.sharded != Sharded::kModel) return {};
  const Model& model = *layout.model;
  const auto blocks = static_cast<int>(model.architecture.layers.size());
  StageList stages(layout);
  stages.add(0, Reads::kValues, false);
  for (int block = 1; block <= blocks; ++block) stages.add(block, Reads::kOperands, false);
  if (model.token_head) {
    const int head = model.architecture.tied_head ? 0 : model.parameters.last_group();
    stages.add(head, Reads::kOperands, training);
  }
  if (training) {
    for (int block = blocks; block > 0; --block) stages.add(block, Reads::kOperands, true);
    stages.add(0, Reads::kNothing, true);
  }
  return std::move(stages).take();
}

StageBuffers stage_buffers(const WeightLayout& layout) {
  StageBuffers buffers;
  const auto grow = [](auto& sizes, int buffer, std::int64_t size) {
    if (buffer != Stage::kNone) sizes[buffer] = std::max(sizes[buffer], size);
  };
  for (const Stage& stage : stages_of(layout, /*training=*/true)) {
    grow(buffers.weight_bytes, stage.weight_buffer, stage.bytes);
    grow(buffers.gradient_floats, stage.gradient_buffer, layout.units[stage.unit].length);
  }
  return buffers;
}

}  // namespace lockstep
