#pragma once

#include "lockstep/data/detail/layout.h"

// The store holds a record's query and its documents as sequences of their own, since a query is
// also paired with the documents of other records.

namespace lockstep::data {

/// Stored as the label of the query, which is the record's first sequence.
enum class RecordKind {
  kList,
  /// Its documents are labelled 1 and 0.
  kPositivesAndNegatives,
  /// One labelled document. The pairs of a group form one list.
  kPair,
  /// A positive and its negatives, as a teacher scores them.
  kTeacherScores,
};

struct ListSettings {
  PairLoss loss;
  std::int64_t num_negatives;
  std::optional<std::int64_t> largest_step;
  PairJoiner join;
  /// Otherwise every token has the first segment id.
  bool has_segments;
};

/// An example for each query, up to `limit`.
std::shared_ptr<const Dataset> make_ranked_lists(std::shared_ptr<const Dataset> records,
                                                 ListSettings settings,
                                                 std::optional<std::int64_t> limit,
                                                 const Heartbeat& heartbeat);

}  // namespace lockstep::data
