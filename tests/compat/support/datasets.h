#pragma once

#include <lockstep/data/dataset.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "common.h"

namespace compat {

using Ids = std::vector<TokenId>;

inline Ids ids_of(const Example& example) { return {example.tokens.begin(), example.tokens.end()}; }

/// Texts in the program's own memory. It fills in the released fields and no others.
class Texts final : public Dataset {
 public:
  explicit Texts(std::vector<Ids> texts) : texts_(std::move(texts)) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(texts_); }
  [[nodiscard]] Example at(std::int64_t index) const override {
    const Ids& text = texts_.at(index);
    return {text, 1, 0, 0, 0, static_cast<std::int32_t>(text.size()) - 1};
  }
  [[nodiscard]] DatasetTotals totals() const override {
    DatasetTotals sums;
    for (const Ids& text : texts_) {
      sums.tokens += std::ssize(text);
      sums.longest = std::max<std::int64_t>(sums.longest, std::ssize(text));
    }
    return sums;
  }

 private:
  std::vector<Ids> texts_;
};

/// Edits another dataset's examples: each is cut to five tokens, and predicts the last two.
class Shortened final : public Dataset {
 public:
  explicit Shortened(std::shared_ptr<const Dataset> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] std::int64_t size() const override { return inner_->size(); }
  [[nodiscard]] Example at(std::int64_t index) const override {
    Example example = inner_->at(index);
    example.tokens = example.tokens.first(5);
    example.first_target = 3;
    example.targets = 2;
    return example;
  }
  [[nodiscard]] DatasetTotals totals() const override { return {5 * size(), 5, size()}; }

 private:
  std::shared_ptr<const Dataset> inner_;
};

}  // namespace compat
