#include "lockstep/data/sampler.h"

#include <algorithm>
#include <queue>
#include <tuple>

#include "lockstep/base/error.h"
#include "lockstep/base/rounding.h"
#include "permutation.h"

namespace lockstep {
namespace {

/// Keeps the order's keys apart from others that come from the same seed.
constexpr std::uint64_t kOrderStream = 0x6f72646572;

struct Item {
  std::int64_t position;  // In the epoch.
  std::int64_t index;
  std::int64_t tokens;
};

/// Gives each item, longest first, to the bin with the fewest tokens that still has room.
std::vector<std::vector<Item>> balance(std::vector<Item> items, std::int64_t bin_count,
                                       std::int64_t capacity) {
  std::ranges::sort(items, {}, [](const Item& x) { return std::pair(-x.tokens, x.position); });
  using Load = std::tuple<std::int64_t, std::int64_t, std::int64_t>;  // Tokens, items, bin.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (std::int64_t bin = 0; bin < bin_count; ++bin) open.emplace(0, 0, bin);
  std::vector<std::vector<Item>> bins(bin_count);
  for (const Item& item : items) {
    const auto [tokens, count, bin] = open.top();
    open.pop();
    bins[bin].push_back(item);
    if (count + 1 < capacity) open.emplace(tokens + item.tokens, count + 1, bin);
  }
  return bins;
}

std::vector<std::int64_t> indices_in_order(std::vector<Item> items) {
  std::ranges::sort(items, {}, &Item::position);
  std::vector<std::int64_t> indices(items.size());
  std::ranges::transform(items, indices.begin(), &Item::index);
  return indices;
}

}  // namespace

DistributedSampler::DistributedSampler(const Dataset& dataset, const SamplerSettings& settings,
                                       int ranks)
    : dataset_(&dataset), settings_(settings), ranks_(ranks) {
  if (dataset.size() < 1 || settings.global_batch_size < 1 || settings.micro_batch_size < 1 ||
      ranks < 1) {
    throw Error("the sampler needs at least one example and one rank, and positive batch sizes");
  }
}

std::int64_t DistributedSampler::steps_per_epoch() const {
  return divide_up(dataset_->size(), settings_.global_batch_size);
}

StepShare DistributedSampler::share(std::int64_t step, int rank) const {
  StepShare share{.epoch = step / steps_per_epoch()};
  const std::int64_t first = (step % steps_per_epoch()) * settings_.global_batch_size;
  share.examples = std::min(settings_.global_batch_size, dataset_->size() - first);

  const data::Permutation order(dataset_->size(),
                                mix(mix(settings_.seed, kOrderStream), share.epoch));
  std::vector<Item> items;
  for (std::int64_t position = first; position < first + share.examples; ++position) {
    const std::int64_t index = settings_.shuffle ? order(position) : position;
    const Example example = dataset_->at(index);
    items.push_back({position, index, token_count(example)});
    share.tokens += items.back().tokens;
    share.targets += example.targets;
  }

  // Balancing never costs a rank more micro-batches than an even split would.
  const std::int64_t micro = settings_.micro_batch_size;
  const std::int64_t capacity = divide_up(divide_up(share.examples, ranks_), micro) * micro;
  const std::vector<Item> own = balance(std::move(items), ranks_, capacity).at(rank);
  for (std::vector<Item>& batch : balance(own, divide_up(std::ssize(own), micro), micro)) {
    share.micro_batches.push_back(indices_in_order(std::move(batch)));
  }
  return share;
}

}  // namespace lockstep
