#pragma once

#include <functional>
#include <memory>
#include <string>

#include "token_store.h"

namespace lockstep::data {

/// Appends every record to the writer and gives the summary.
using FillStore = std::function<StoreSummary(StoreWriter&)>;

struct CachedStore {
  std::shared_ptr<const TokenStore> store;
  bool reused = false;
};

/// The store that `key` names in `folder`. When it is missing or damaged, one process builds it
/// while the others wait.
CachedStore find_or_build_store(const fs::path& folder, const std::string& key,
                                const FillStore& fill, const Heartbeat& heartbeat);

/// Leaves nothing on disk.
std::shared_ptr<const TokenStore> build_store_in_memory(const FillStore& fill,
                                                        const Heartbeat& heartbeat);

}  // namespace lockstep::data
