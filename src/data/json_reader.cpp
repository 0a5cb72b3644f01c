#include <simdjson.h>

#include <numeric>

#include "input_error.h"
#include "json_slicer.h"
#include "record_reader.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

namespace dom = simdjson::dom;

/// Turns the JSON text of records into their cells.
class RecordParser {
 public:
  RecordParser(fs::path path, const ColumnRequest& request, Notes& notes)
      : path_(std::move(path)), request_(&request), notes_(&notes) {}

  Record parse(std::string& json, std::int64_t line) {
    line_ = line;
    json.reserve(json.size() + simdjson::SIMDJSON_PADDING);
    dom::element root;
    if (const auto error = parser_.parse(json).get(root)) {
      fail_at(path_, line_, "broken JSON in {}: {}", excerpt(json), describe(error));
    }
    values_.clear();
    const Positions positions = root.is_object() ? match_object(root) : match_by_position(root);
    Record record{.line = line};
    for (const std::size_t position : positions) record.cells.push_back(cell(values_[position]));
    return record;
  }

 private:
  static std::string_view describe(simdjson::error_code error) {
    switch (error) {
      case simdjson::STRING_ERROR:
        return "a string has a wrong backslash escape, or half of a surrogate pair";
      case simdjson::UNESCAPED_CHARS:
        return "a string holds a tab or another control character, which needs an escape";
      case simdjson::MEMALLOC:
        return "there is not enough memory to read the record";
      default:
        return "check its commas, brackets and double quotes; JSON has no NaN, None or comments, "
               "and a number beyond 64 bits needs quotes";
    }
  }

  void add_value(dom::element value) {
    if (values_.size() == kMaxColumns) {
      fail_at(path_, line_, "the record has more than the limit of {} values", kMaxColumns);
    }
    values_.push_back(value);
  }

  /// For the two layouts that most often put more than a text in a cell.
  static std::string_view advice_on(dom::element value) {
    if (value.at_pointer("/0/role").error() == simdjson::SUCCESS) {
      return "write each conversation as one text, or as a prompt and a response";
    }
    return "if the file is saved by columns, save it with pandas' to_json(orient='records')";
  }

  Positions match_object(dom::element root) {
    Names names;
    const dom::object object = root.get_object().value_unsafe();
    for (const auto& [key, value] : object) {
      names.emplace_back(key);
      add_value(value);
    }
    if (matched_.empty()) {
      const auto positions = request_->match(names, Guess::kYes);
      if (!positions) fail_at(path_, line_, "{}", request_->explain(names));
      for (const std::size_t position : *positions) matched_.push_back(names[position]);
      request_->note_guesses(names, *notes_);
      return *positions;
    }
    // The first object decides, so that a later one without a key is not read by another.
    Positions positions;
    for (const std::string& name : matched_) {
      const auto position = find_column(names, name);
      if (!position) {
        fail_at(path_, line_, "the record needs the column {} once; its columns are {}",
                excerpt(name), excerpts(names));
      }
      positions.push_back(*position);
    }
    return positions;
  }

  /// For `["a", "b"]` and for a lone string.
  Positions match_by_position(dom::element root) {
    if (dom::array array; root.get(array) == simdjson::SUCCESS) {
      for (const dom::element value : array) add_value(value);
    } else if (root.is_string()) {
      values_.push_back(root);
    }
    if (const Names& names = request_->column_names(); names.size() == values_.size()) {
      if (auto positions = request_->match(names, Guess::kYes)) return *std::move(positions);
    }
    if (values_.size() != request_->size()) {
      fail_at(path_, line_, "a record must be an object, or an array of {} value(s), not {}",
              request_->size(), excerpt(simdjson::minify(root)));
    }
    Positions positions(values_.size());
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  }

  [[nodiscard]] std::string cell(dom::element value) const {
    if (std::string_view text; value.get(text) == simdjson::SUCCESS) return std::string(text);
    if (value.is_null()) return {};
    std::string json = simdjson::minify(value);
    if (value.is_array() || value.is_object()) {
      fail_at(path_, line_, "a text or a number is needed in place of {}; {}", excerpt(json),
              advice_on(value));
    }
    return json;
  }

  fs::path path_;
  const ColumnRequest* request_;
  Notes* notes_;
  dom::parser parser_;
  std::vector<dom::element> values_;
  Names matched_;
  std::int64_t line_ = 0;
};

}  // namespace

void read_json(const TextFile& file, const ColumnRequest& request, const RecordSink& sink,
               Notes& notes) {
  RecordParser parser(file.path, request, notes);
  slice_json(file, request.size() > 1,
             [&](std::string& json, std::int64_t line) { sink(parser.parse(json, line)); });
}

}  // namespace lockstep::data
