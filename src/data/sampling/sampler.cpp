#include "lockstep/data/sampler.h"

#include <algorithm>
#include <queue>
#include <tuple>

#include "lockstep/base/error.h"
#include "lockstep/base/rounding.h"
#include "mixture.h"
#include "permutation.h"

namespace lockstep {
namespace {

/// Keeps the order's keys apart from others that come from the same seed.
constexpr std::uint64_t kOrderStream = 0x6f72646572;
constexpr std::uint64_t kDrawStream = 0x64726177;
constexpr std::uint64_t kMixtureStream = 0x6d6978;

struct Item {
  std::int64_t position;  // In the step.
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
  std::vector<std::int64_t> indices(share.examples);
  for (std::int64_t i = 0; i < share.examples; ++i)
    indices[i] = settings_.shuffle ? order(first + i) : first + i;
  if (const std::vector<MixedSource> mixture = dataset_->mixture(); !mixture.empty()) {
    const auto key =
        settings_.shuffle ? std::optional(mix(settings_.seed, kMixtureStream)) : std::nullopt;
    for (std::int64_t& index : indices) index = data::draw_from(mixture, share.epoch, index, key);
  }
  std::vector<Example> examples =
      dataset_->together(indices, mix(mix(settings_.seed, kDrawStream), share.epoch));
  std::vector<Item> items;
  for (const Example& example : examples) {
    items.push_back({std::ssize(items), token_count(example)});
    share.tokens += items.back().tokens;
    share.targets += example.targets;
  }

  // Balancing never costs a rank more micro-batches than an even split would.
  const std::int64_t micro = settings_.micro_batch_size;
  const std::int64_t capacity = divide_up(divide_up(share.examples, ranks_), micro) * micro;
  const std::vector<Item> own = balance(std::move(items), ranks_, capacity).at(rank);
  for (std::vector<Item>& batch : balance(own, divide_up(std::ssize(own), micro), micro)) {
    std::ranges::sort(batch, {}, &Item::position);
    share.micro_batches.emplace_back();
    share.own_examples.emplace_back();
    for (const Item& item : batch) {
      share.micro_batches.back().push_back(indices[item.position]);
      share.own_examples.back().push_back(std::move(examples[item.position]));
    }
  }
  return share;
}

}  // namespace lockstep
