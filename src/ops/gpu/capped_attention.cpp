#include "launch.h"
#include "lockstep/base/rounding.h"
#include "lockstep/ops/attention.h"
#include "lockstep/ops/detail/score_tiles.h"
#include "padding.h"

// Causal attention with a soft cap. The scores of a padded batch go through memory, a tile of
// queries at a time: a matmul, our softmax kernel, and a matmul. The backward pass recomputes them.

namespace lockstep::gpu {
namespace {

/// Some positions' queries, and the keys that any of them sees.
struct ScoreTile {
  std::int64_t first_query, queries, first_key, keys;
};

/// Tensors are held by key head, as [sequences * key heads, positions * group, head size], where
/// the group is the query heads that share a key head, or 1 for keys and values.
class TiledScores {
 public:
  explicit TiledScores(const AttentionProblem& problem)
      : p_(&problem),
        key_heads_(problem.k.size(1)),
        group_(problem.q.size(1) / key_heads_),
        length_(divide_up(problem.keys->longest, kScoreAlignment) * kScoreAlignment),
        window_(problem.window > 0 ? std::min(problem.window, length_) : length_) {}

  [[nodiscard]] at::Tensor by_key_head(const at::Tensor& packed) const {
    const at::Tensor padded =
        pad({{packed, p_->keys}}, /*with_bias=*/false).tensors[0].unflatten(2, {key_heads_, -1});
    const at::Tensor held =
        packed.new_zeros({padded.size(0), key_heads_, length_, padded.size(3), padded.size(4)});
    held.narrow(2, 0, padded.size(1)).copy_(padded.transpose(1, 2));
    return held.flatten(2, 3).flatten(0, 1);
  }

  [[nodiscard]] at::Tensor packed(const at::Tensor& held) const {
    const at::Tensor padded = held.view({p_->keys->count(), key_heads_, length_, -1, held.size(2)})
                                  .narrow(2, 0, p_->keys->longest)
                                  .transpose(1, 2)
                                  .flatten(2, 3);
    return unpad({{padded.to(p_->q.scalar_type()), p_->keys}})[0].contiguous();
  }

  [[nodiscard]] std::vector<ScoreTile> tiles() const {
    const std::int64_t most =
        score_tile_queries(p_->keys->count() * p_->q.size(1) * length_ * p_->q.element_size());
    std::vector<ScoreTile> all;
    for (std::int64_t first = 0; first < length_; first += most) {
      const std::int64_t end = std::min(first + most, length_);
      const std::int64_t first_key =
          std::max<std::int64_t>(0, first + 1 - window_) / kScoreAlignment * kScoreAlignment;
      all.push_back({first, end - first, first_key, end - first_key});
    }
    return all;
  }

  [[nodiscard]] at::Tensor queries_of(const at::Tensor& held, const ScoreTile& tile) const {
    return held.narrow(1, tile.first_query * group_, tile.queries * group_);
  }
  static at::Tensor keys_of(const at::Tensor& held, const ScoreTile& tile) {
    return held.narrow(1, tile.first_key, tile.keys);
  }

  /// After dropout. Given their `gradient`, that becomes the scaled scores' gradient.
  [[nodiscard]] at::Tensor probabilities(const at::Tensor& q, const at::Tensor& k,
                                         const ScoreTile& tile, const at::Tensor& gradient) const {
    at::Tensor scores = q.new_empty({q.size(0), tile.queries * group_, tile.keys});
    scores.baddbmm_(queries_of(q, tile), keys_of(k, tile).mT(), /*beta=*/0, p_->scale);
    const at::ScalarType dtype = q.scalar_type();
    const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
    Launch launch;
    const kernels::CappedSoftmax arguments{
        .element = element_of(dtype),
        .scores = launch.pointer(scores, dtype),
        .gradient = launch.pointer(gradient, dtype),
        .mask = launch.mask(p_->dropout),
        .offsets = launch.pointer<std::int32_t>(p_->keys->device_offsets),
        .cap = static_cast<float>(p_->soft_cap),
        .sequences = narrow(p_->keys->count()),
        .key_heads = narrow(key_heads_),
        .queries = narrow(tile.queries),
        .group = narrow(group_),
        .columns = narrow(tile.keys),
        .first_query = narrow(tile.first_query),
        .first_key = narrow(tile.first_key),
        .window = narrow(window_)};
    for (const at::Tensor& written : {scores, gradient}) launch.pointer(written, dtype);
    launch.run("lockstep::capped_softmax", arguments);
    return scores;
  }

 private:
  const AttentionProblem* p_;
  std::int64_t key_heads_, group_, length_, window_;
};

/// Generation has fewer queries than keys, and so few scores that the reference will do.
bool suits_tiles(const AttentionProblem& p) {
  return p.causal && p.soft_cap > 0 && p.q.size(0) == p.k.size(0);
}

AttentionResult capped_forward(const AttentionProblem& p) {
  if (!suits_tiles(p)) return reference::attention().forward(p);
  const TiledScores tiled(p);
  const at::Tensor q = tiled.by_key_head(p.q);
  const at::Tensor k = tiled.by_key_head(p.k);
  const at::Tensor v = tiled.by_key_head(p.v);
  const at::Tensor output = q.new_empty(q.sizes());
  for (const ScoreTile& tile : tiled.tiles()) {
    tiled.queries_of(output, tile)
        .baddbmm_(tiled.probabilities(q, k, tile, {}), TiledScores::keys_of(v, tile), /*beta=*/0);
  }
  return {tiled.packed(output), {}};
}

void capped_backward(const AttentionProblem& p, const AttentionResult& result,
                     const at::Tensor& d_output, const AttentionGradients& gradients) {
  if (!suits_tiles(p)) return reference::attention().backward(p, result, d_output, gradients);
  const TiledScores tiled(p);
  const at::Tensor q = tiled.by_key_head(p.q);
  const at::Tensor k = tiled.by_key_head(p.k);
  const at::Tensor v = tiled.by_key_head(p.v);
  // A tile's part of the output's gradient is replaced by its queries' gradient.
  const at::Tensor d = tiled.by_key_head(d_output);
  const at::Tensor dk = k.new_zeros(k.sizes(), at::kFloat);
  const at::Tensor dv = v.new_zeros(v.sizes(), at::kFloat);
  for (const ScoreTile& tile : tiled.tiles()) {
    const auto keys = [&](const at::Tensor& held) { return TiledScores::keys_of(held, tile); };
    const at::Tensor own = tiled.queries_of(d, tile);
    const at::Tensor d_scores = own.bmm(keys(v).mT());
    keys(dv).add_(tiled.probabilities(q, k, tile, d_scores).mT().bmm(own));
    keys(dk).add_(d_scores.mT().bmm(tiled.queries_of(q, tile)), p.scale);
    own.baddbmm_(d_scores, keys(k), /*beta=*/0, p.scale);
  }
  gradients.q.copy_(tiled.packed(d));
  gradients.k.copy_(tiled.packed(dk));
  gradients.v.copy_(tiled.packed(dv));
}

}  // namespace

AttentionOp capped_attention() { return {capped_forward, capped_backward}; }

}  // namespace lockstep::gpu
