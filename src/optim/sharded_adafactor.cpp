#include "lockstep/optim/detail/sharded_adafactor.h"

#include <algorithm>

#include "adafactor_state.h"
#include "lockstep/ops/detail/chunks.h"
#include "optimizers.h"

namespace lockstep {
namespace {

/// A rectangle of a parameter that this rank updates.
struct Tile {
  /// The parameter's index.
  std::int64_t tensor;
  std::int64_t row, column;
  at::Tensor values, gradients;
  bool decays;

  [[nodiscard]] at::Tensor rows_of(const at::Tensor& all) const {
    return all.narrow(0, row, values.size(0));
  }
  [[nodiscard]] at::Tensor columns_of(const at::Tensor& all) const {
    return all.narrow(0, column, values.size(1));
  }
};

/// A flat range is the end of a row, whole rows, and the start of a row. Whole rows are cut into
/// chunks, which bounds the memory of their squares.
void add_tiles(std::vector<Tile>& tiles, std::int64_t tensor, const Parameter& parameter,
               const WeightShard& own) {
  const std::int64_t width = parameter.shape.back();
  const std::int64_t most_rows =
      std::max<std::int64_t>(1, chunk_elements(own.value.device()) / width);
  for (std::int64_t done = 0; done < own.count; done += tiles.back().values.numel()) {
    const std::int64_t at = own.first + done;
    const std::int64_t columns = std::min(width - (at % width), own.count - done);
    const std::int64_t rows = columns < width ? 1 : std::min(most_rows, (own.count - done) / width);
    const auto cut = [&](const at::Tensor& flat) {
      return flat.narrow(0, done, rows * columns).view({rows, columns});
    };
    tiles.push_back(
        {tensor, at / width, at % width, cut(own.value), cut(own.gradient), parameter.decays()});
  }
}

/// Two small all-reduces complete what needs a whole tensor: the sums of squares by row and by
/// column, and the size of the update. That is computed in the gradient's memory.
class ShardedAdafactor final : public Optimizer {
 public:
  ShardedAdafactor(const OptimizerSettings& settings, const Parameters& parameters,
                   const Sharding& sharding, SumOverRanks sum)
      : weight_decay_(settings.weight_decay),
        sum_(std::move(sum)),
        state_(parameters),
        squares_(state_.flat.clone()),
        terms_(state_.flat.clone()),
        sums_(AdafactorState::split(parameters, squares_)),
        elements_(state_.flat.new_empty({std::ssize(sums_)})) {
    const auto terms = AdafactorState::split(parameters, terms_);
    std::int64_t tensor = 0;
    for (const Parameter& parameter : parameters) {
      if (parameter.is_matrix()) terms[tensor].rows.fill_(parameter.shape[1]);
      terms[tensor].columns.fill_(parameter.is_matrix() ? parameter.shape[0] : 1);
      elements_[tensor].fill_(parameter.elements());
      for (const Piece& piece : sharding.pieces({parameter.offset, parameter.elements()})) {
        if (!sharding.owns(piece)) continue;
        add_tiles(tiles_, tensor, parameter,
                  own_views(parameters, parameter, piece, piece.extent.count));
      }
      ++tensor;
    }
  }

  void step(const Update& update) override {
    state_.count.add_(1).sub_(update.skip);
    const at::Tensor skip = update.skip.ne(0);
    const at::Tensor factor = update.divisor.reciprocal();
    update_averages(skip, factor);
    const at::Tensor clips = normalize(skip, factor).div(elements_).sqrt().clamp_min(1);
    const at::Tensor rate = update.skip.neg().add(1).mul(update.learning_rate);
    const at::Tensor decay = rate.mul(-weight_decay_).add(1);
    const at::Tensor rates = rate.div(clips);
    for (const Tile& tile : tiles_) {
      if (tile.decays && weight_decay_ > 0) tile.values.mul_(decay);
      tile.values.addcmul_(tile.gradients, rates[tile.tensor], -1);
    }
  }

  [[nodiscard]] std::vector<StateTensor> state() const override { return state_.tensors; }

 private:
  void update_averages(const at::Tensor& skip, const at::Tensor& factor) {
    squares_.zero_();
    for (const Tile& tile : tiles_) {
      const at::Tensor squares = tile.gradients.square();
      const auto& [rows, columns] = sums_[tile.tensor];
      if (rows.defined()) tile.rows_of(rows).add_(squares.sum(1));
      tile.columns_of(columns).add_(squares.sum(0));
    }
    sum_(squares_);
    const at::Tensor newest =
        squares_.div(terms_).mul(factor.square()).add(AdafactorStep::kEpsilon);
    const at::Tensor weight = state_.count.pow(AdafactorStep::kDecayPower);
    state_.flat.copy_(state_.flat.where(skip, state_.flat.lerp(newest, weight)));
  }

  /// Turns the gradients into updates, and returns each tensor's sum of their squares.
  at::Tensor normalize(const at::Tensor& skip, const at::Tensor& factor) {
    at::Tensor totals = elements_.new_zeros(elements_.sizes());
    for (const Tile& tile : tiles_) {
      const auto& [rows, columns] = state_.averages[tile.tensor];
      tile.gradients
          .mul_(rows.defined()
                    ? tile.rows_of(rows).div(rows.mean()).rsqrt().mul(factor).unsqueeze(1)
                    : factor)
          .mul_(tile.columns_of(columns).rsqrt())
          .masked_fill_(skip, 0);
      totals[tile.tensor].add_(sum_of_squares(tile.gradients.view(-1)));
    }
    sum_(totals);
    return totals;
  }

  double weight_decay_;
  SumOverRanks sum_;
  AdafactorState state_;
  /// Laid out as the averages: this step's sums of squares, and how many terms each has.
  at::Tensor squares_, terms_;
  std::vector<AdafactorState::Averages> sums_;
  at::Tensor elements_;
  std::vector<Tile> tiles_;
};

}  // namespace

std::unique_ptr<Optimizer> make_sharded_adafactor(const OptimizerSettings& settings,
                                                  const Parameters& parameters,
                                                  const Sharding& sharding, SumOverRanks sum) {
  return std::make_unique<ShardedAdafactor>(settings, parameters, sharding, std::move(sum));
}

}  // namespace lockstep
