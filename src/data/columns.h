#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/job/job.h"

namespace lockstep::data {

using Names = std::vector<std::string>;
using Positions = std::vector<std::size_t>;

/// What a record consists of, in the order of its cells.
enum class RecordKind {
  kText,            // text
  kPromptResponse,  // prompt, response
  kLabelledPair,    // first, second, label, and the group where the job has one
  kPairToScore,     // first, second
};

inline bool is_pair(RecordKind kind) {
  return kind == RecordKind::kLabelledPair || kind == RecordKind::kPairToScore;
}

/// Whether a column that the job does not name may be taken because no other is left.
enum class Guess { kNo, kYes };

/// The column that `name` means. Letter case, spaces, `_` and `-` matter only to tell two apart.
std::optional<std::size_t> find_column(const Names& names, std::string_view name);

/// Whether these cells are more likely a table's first record than its header.
bool looks_like_data(const Names& names);

/// The columns that a job needs from each file.
class ColumnRequest {
 public:
  ColumnRequest(const Job& job, RecordKind kind);

  [[nodiscard]] RecordKind kind() const { return kind_; }
  /// The number of cells in a record.
  [[nodiscard]] std::size_t size() const { return wanted_.size(); }
  /// The job's names for a table without a header.
  [[nodiscard]] const Names& column_names() const { return column_names_; }

  /// Where each cell of a record is among `names`; empty when that is not clear.
  [[nodiscard]] std::optional<Positions> match(const Names& names, Guess guess) const;
  /// Says how a pair was matched when the names gave no hint, since its order matters, and when
  /// the name of a lone column may be a text.
  void note_guesses(const Names& names, std::vector<std::string>& notes) const;
  /// Why `names` does not match, and what to set.
  [[nodiscard]] std::string explain(const Names& names) const;

 private:
  struct Wanted {
    std::string key;
    std::string name;  // Empty when the job leaves it open.
  };
  using Found = std::vector<std::optional<std::size_t>>;

  [[nodiscard]] Found find(const Names& names, Guess guess) const;
  void infer_pair(const Names& names, Guess guess, Found& found) const;

  RecordKind kind_;
  std::vector<Wanted> wanted_;
  std::string label_column_;
  Names column_names_;
};

}  // namespace lockstep::data
