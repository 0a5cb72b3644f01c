#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/base/heartbeat.h"
#include "lockstep/data/dataset.h"
#include "lockstep/job/job.h"
#include "lockstep/text/detail/token_span.h"
#include "lockstep/text/tokenizer.h"

// How a task's records become examples. The file readers, the token store and the split are the
// same for every layout.

namespace lockstep {
class ChatTemplate;
}

namespace lockstep::data {

using Names = std::vector<std::string>;

struct Column {
  /// The job key that names it, for messages.
  std::string key;
  /// Empty when the job leaves the column to `Layout::infer_columns`.
  std::string name;
};

/// For each of a layout's columns, its position in a file, where known.
using FoundColumns = std::vector<std::optional<std::size_t>>;

/// Whether a column may be chosen only because no other is left.
enum class Guess { kNo, kYes };

struct Record {
  /// In the order of the layout's columns, then its optional ones. A JSON null is an empty cell.
  std::vector<std::string> cells;
  /// Or the row, in Parquet and Arrow.
  std::int64_t line = 0;
  /// The file is separated by semicolons, so a comma in a number is a decimal comma.
  bool decimal_commas = false;
  /// For the first kMarkedCells cells: bit i is set if cell i is the JSON of a list or an object,
  /// and if it is any JSON value but a string.
  std::uint32_t nested = 0, literal = 0;

  /// Likewise, if it is of an optional column that the file does not have.
  std::uint32_t lacking = 0;

  static constexpr std::size_t kMarkedCells = 32;
  static std::uint32_t bit_of(std::size_t cell) { return cell < kMarkedCells ? 1U << cell : 0; }
  [[nodiscard]] bool is_nested(std::size_t cell) const { return (nested & bit_of(cell)) != 0; }
  [[nodiscard]] bool lacks_column(std::size_t cell) const { return (lacking & bit_of(cell)) != 0; }
  void add_lacking_cell() {
    lacking |= bit_of(cells.size());
    cells.emplace_back();
  }
};

/// As `Sequence`, but with the label as the file has it: a number, or else a name.
struct EncodedSequence {
  std::vector<TokenId> tokens;
  std::vector<TokenSpan> targets;
  std::int32_t second_type_start = 0;
  double label = 0;
  std::string label_name;
};

struct EncodedExample {
  /// Empty for a record that is skipped.
  std::vector<EncodedSequence> sequences;
  std::uint64_t group = 0;
  bool truncated = false;
  /// Set where a skip deserves a warning. It completes "records are skipped because".
  std::string skip_reason;
  /// Other warnings. Each completes "N records".
  std::set<std::string> doubts;
};

struct Encoder {
  /// Runs on many threads at once. The path is for error messages.
  std::function<EncodedExample(const Record&, const std::filesystem::path&)> encode;
  /// For the cache key: every setting that changes what `encode` or `infer_columns` returns. The
  /// key covers the files, the tokenizer and the columns' names already.
  std::string fingerprint;
  /// The length that sequences are truncated to, or the block size.
  std::int64_t max_length = 0;
  /// Whether the records' tokens are concatenated and cut into blocks, as in `run_clm.py`.
  bool blocks = false;
  std::vector<std::string> warnings;
  /// For running text: the token that every block starts with.
  std::optional<TokenId> block_start;
  /// Optional. `encode` then gives parts of any length, and this makes up to `limit` examples of
  /// them.
  std::function<std::shared_ptr<const Dataset>(std::shared_ptr<const Dataset> records,
                                               std::optional<std::int64_t> limit,
                                               const Heartbeat& heartbeat)>
      assemble;
};

struct EncoderContext {
  /// Outlives the encoder.
  const Tokenizer* tokenizer = nullptr;
  /// The most tokens that the model takes in one sequence.
  std::int64_t model_limit = 0;
  /// The files are running text, which is tokenized without `encode`.
  bool is_stream = false;
  DataRules rules = kNewestDataRules;
  /// Set if the records go through it.
  std::shared_ptr<const ChatTemplate> chat_template;
  /// The files are `train_file`'s.
  bool is_training = false;
};

/// How a `.txt` file is read.
enum class PlainText { kTable, kStream, kLines };

/// The scores that are mapped onto 0 and 1, when there is one label.
struct LabelRange {
  double low = 0, high = 1;
};

struct Layout {
  /// Keeps layouts apart in the cache.
  std::string name;
  std::vector<Column> columns;
  /// Optional. Given a file's column names, fills in the columns that have no name.
  std::function<void(const Names& names, Guess guess, FoundColumns& found)> infer_columns;
  /// Optional. Warnings about the guesses in `taken`, which `certain` lacks.
  std::function<Names(const Names& names, const FoundColumns& certain, const FoundColumns& taken)>
      describe_guesses;
  /// Throws InputError for lengths or special tokens that do not suit the model.
  std::function<Encoder(const EncoderContext&)> make_encoder;
  /// Completes "each record lacks", for a file whose records are all skipped.
  std::string required = "a text";
  PlainText plain_text = PlainText::kTable;
  /// Set where the sequences have labels.
  std::optional<LabelRange> labels;
  /// Whether the sequences have target spans. A record whose encoding has none is then skipped.
  bool has_targets = true;
  /// Whether a step's loss is a mean over target tokens. Otherwise it is a mean over examples.
  bool averages_tokens = true;
  /// Whether the validation split keeps the examples of a group together.
  bool splits_by_group = false;
  /// For `train score`: every row is a record, and columns after the needed ones may be missing.
  bool keeps_every_row = false;
  /// Optional. Puts the columns that `infer_columns` took by position into the order that their
  /// names call for.
  std::function<void(const Names& names, FoundColumns& found)> order_columns;
  /// Optional. The cause, if a file whose columns are unclear is of a kind that no key makes
  /// readable. Otherwise empty.
  std::function<std::string(const Names& names)> explain_unsuitable;
  /// Columns that a record may lack, which leaves their cells empty.
  Names optional_columns;
  /// Whether cells may be lists and objects.
  bool takes_nested = false;
  /// Optional. More optional columns, of which a file may have any number.
  std::function<FoundColumns(const Names& names)> find_more_columns;
  /// Whether each file chooses its own columns. Otherwise the job's first file chooses for all.
  bool chooses_per_file = false;
  /// Whether `labels` are always classes, whose number may come from the data.
  bool has_classes = false;
  /// Whether the null fields of Arrow's structs are values, and not just keys that a row lacks.
  bool keeps_null_fields = false;
  /// Whether its texts stay plain in a job whose other sources go through the chat template.
  bool skips_template = false;
  /// The names that the job gives to columns which `find_more_columns` looks for.
  Names more_names;
};

/// The job's `max_length`, or else the model's limit. Throws InputError if it is out of range.
std::int64_t checked_max_length(std::optional<std::int64_t> max_length, std::int64_t least,
                                std::int64_t model_limit);

}  // namespace lockstep::data
