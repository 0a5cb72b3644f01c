#include "mixture.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "lockstep/base/error.h"
#include "permutation.h"

namespace lockstep::data {
namespace {

class Concatenation final : public Dataset {
 public:
  Concatenation(std::vector<std::shared_ptr<const Dataset>> parts,
                const std::vector<double>& weights)
      : parts_(std::move(parts)) {
    for (const auto& part : parts_) starts_.push_back(starts_.back() + part->size());
    std::vector<double> usable = weights;
    for (std::size_t i = 0; i < usable.size(); ++i) usable[i] *= parts_[i]->size() > 0 ? 1 : 0;
    const std::vector<std::int64_t> draws = apportion(starts_.back(), usable);
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const std::int64_t own = parts_[i]->size();
      if (!weights.empty()) mixture_.push_back({own, draws[i]});
      if (own == 0) continue;
      add_totals(parts_[i]->totals(),
                 weights.empty() ? 1 : static_cast<double>(draws[i]) / static_cast<double>(own));
    }
  }

  [[nodiscard]] std::int64_t size() const override { return starts_.back(); }
  [[nodiscard]] DatasetTotals totals() const override { return totals_; }
  [[nodiscard]] std::vector<MixedSource> mixture() const override { return mixture_; }

  [[nodiscard]] Example at(std::int64_t index) const override {
    const std::size_t part = part_of(index);
    return parts_[part]->at(index - starts_[part]);
  }

  [[nodiscard]] std::vector<Example> together(std::span<const std::int64_t> indices,
                                              std::uint64_t key) const override {
    // A repeated example is made once, or it would draw on its own copy.
    std::map<std::size_t, std::vector<std::int64_t>> distinct;
    std::map<std::int64_t, std::size_t> places;
    for (const std::int64_t index : indices) {
      std::vector<std::int64_t>& own = distinct[part_of(index)];
      if (places.emplace(index, own.size()).second) own.push_back(index - starts_[part_of(index)]);
    }
    std::map<std::size_t, std::vector<Example>> made;
    for (const auto& [part, own] : distinct) made[part] = parts_[part]->together(own, key);
    std::vector<Example> examples(indices.size());
    std::ranges::transform(indices, examples.begin(),
                           [&](std::int64_t index) { return made[part_of(index)][places[index]]; });
    return examples;
  }

 private:
  [[nodiscard]] std::size_t part_of(std::int64_t index) const {
    if (index < 0 || index >= size()) throw Error("there is no example {} among {}", index, size());
    return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  }

  void add_totals(const DatasetTotals& part, double passes) {
    const auto scaled = [&](std::int64_t count) {
      return std::llround(static_cast<double>(count) * passes);
    };
    totals_.tokens += scaled(part.tokens);
    totals_.cut += scaled(part.cut);
    totals_.sequences += scaled(part.sequences);
    totals_.longest = std::max(totals_.longest, part.longest);
    totals_.most_sequences = std::max(totals_.most_sequences, part.most_sequences);
    totals_.longest_sequence = std::max(totals_.longest_sequence, part.longest_sequence);
  }

  std::vector<std::shared_ptr<const Dataset>> parts_;
  std::vector<std::int64_t> starts_ = {0};
  std::vector<MixedSource> mixture_;
  DatasetTotals totals_;
};

}  // namespace

std::vector<std::int64_t> apportion(std::int64_t total, std::vector<double> weights,
                                    std::span<const std::int64_t> most) {
  std::vector<std::int64_t> counts(weights.size());
  while (total > 0) {
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    if (sum == 0) break;
    // Rounding the running sum keeps the total exact, and each count within 1 of its share.
    const auto left = static_cast<double>(total);
    double running = 0;
    std::int64_t dealt = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      running += weights[i];
      const std::int64_t end = std::llround(left * (running / sum));
      std::int64_t count = end - std::exchange(dealt, end);
      if (!most.empty() && counts[i] + count >= most[i]) {
        count = most[i] - counts[i];
        weights[i] = 0;
      }
      counts[i] += count;
      total -= count;
    }
  }
  return counts;
}

std::shared_ptr<const Dataset> concatenate(std::vector<std::shared_ptr<const Dataset>> parts,
                                           const std::vector<double>& weights) {
  if (parts.size() <= 1) return parts.empty() ? nullptr : parts[0];
  return std::make_shared<const Concatenation>(std::move(parts), weights);
}

std::int64_t draw_from(std::span<const MixedSource> mixture, std::int64_t epoch,
                       std::int64_t position, std::optional<std::uint64_t> key) {
  std::size_t source = 0;
  std::int64_t start = 0;
  for (; position >= mixture[source].per_epoch; ++source) {
    position -= mixture[source].per_epoch;
    start += mixture[source].size;
  }
  const auto [size, per_epoch] = mixture[source];
  const std::int64_t draw = (epoch * per_epoch) + position;
  if (!key) return start + (draw % size);
  return start + Permutation(size, mix(mix(*key, source), draw / size))(draw % size);
}

}  // namespace lockstep::data
