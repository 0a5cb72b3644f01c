#pragma once

#include <functional>

#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

using LayoutOf = std::function<Layout(const Job&)>;

/// Files that are read in one layout, into one token store.
struct DataSource {
  /// Such as `train_file`.
  std::string key;
  std::vector<std::string> patterns;
  Layout layout;
};

/// The job as one of its sources sees it: with no other data, and no keys that are for others.
struct SourceJob {
  DataSource source;
  Job job;
};

/// A source for each entry of `train_file` and the like, if the job has `train_weights` or a key's
/// entries differ in layout. Empty for any other job, all of whose files share the first one's.
std::vector<SourceJob> find_mixed_sources(const Job& job, const LayoutOf& layout_of);

}  // namespace lockstep::data
