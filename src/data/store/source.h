#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "store_spec.h"
#include "token_store.h"

namespace lockstep::data {

/// The files of one source, tokenized.
struct Source {
  StoreSpec spec;
  std::shared_ptr<const TokenStore> store;
};

inline bool is_training(const Source& source) { return source.spec.key == "train_file"; }

/// They come first.
inline std::span<const Source> training_sources(std::span<const Source> sources) {
  return sources.first(std::ranges::count_if(sources, is_training));
}

}  // namespace lockstep::data
