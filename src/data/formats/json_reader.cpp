#include <simdjson.h>

#include <numeric>

#include "../io/file_format.h"
#include "../io/input_error.h"
#include "../io/wrapped_data.h"
#include "../strings/excerpt.h"
#include "json_slicer.h"
#include "python_numbers.h"
#include "record_reader.h"

namespace lockstep::data {
namespace {

namespace dom = simdjson::dom;

/// Turns the JSON text of records into their cells.
class RecordParser {
 public:
  RecordParser(fs::path path, ColumnRequest& request, Notes& notes)
      : path_(std::move(path)), request_(&request), notes_(&notes) {}

  Record parse(std::string& json, std::int64_t line) {
    line_ = line;
    json.reserve(json.size() + simdjson::SIMDJSON_PADDING);
    dom::element root;
    WithoutPythonNumbers python;
    if (parser_.parse(json).get(root) != simdjson::SUCCESS) python = replace_python_numbers(json);
    if (const auto error =
            python.json.empty() ? simdjson::SUCCESS : parser_.parse(python.json).get(root)) {
      fail_at(path_, line_, "broken JSON in {}: {}", excerpt(json), describe(error));
    }
    values_.clear();
    const Positions positions = root.is_object() ? match_object(root) : match_by_position(root);
    Record record{.line = line};
    for (const std::size_t position : positions) {
      add_cell(record, values_[position]);
      if (const auto word = python.replaced.find(position); word != python.replaced.end()) {
        fail_at(
            path_, line_,
            "a text or a finite number is needed in place of {}{}; remove the record, or write "
            "null for a missing value",
            word->second,
            root.is_object() ? " in the column " + excerpt(matched_[record.cells.size() - 1]) : "");
      }
    }
    if (!root.is_object()) {
      const Names& names = request_->column_names();
      optional_ =
          request_->find_optional(last_names_ = names.size() == values_.size() ? names : Names());
    }
    for (const auto& position : optional_) {
      const std::uint32_t bit = Record::bit_of(record.cells.size());
      if (position) seen_optional_ |= bit;
      if (!position && (seen_optional_ & bit) == 0) {
        record.add_lacking_cell();
      } else if (!position) {
        record.cells.emplace_back();
      } else {
        add_cell(record, values_[*position]);  // With null for NaN, which pandas writes for a gap.
      }
    }
    return record;
  }

  /// Whether an object had the columns that the job needs.
  [[nodiscard]] bool has_matched() const { return !matched_.empty(); }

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
        return "check its commas, brackets and double quotes; JSON has no None or comments, "
               "and a number beyond 64 bits needs quotes";
    }
  }

  void add_value(dom::element value) {
    if (values_.size() == kMaxColumns) {
      fail_at(path_, line_, "the record has more than the limit of {} values", kMaxColumns);
    }
    values_.push_back(value);
  }

  /// Null inside a null.
  static std::optional<dom::element> field_at(dom::element value, std::string_view path) {
    if (value.is_null()) return value;
    const std::size_t dot = path.find('.');
    if (value.at_key(path.substr(0, dot)).get(value) != simdjson::SUCCESS) return std::nullopt;
    return dot == std::string_view::npos ? value : field_at(value, path.substr(dot + 1));
  }

  Positions match_object(dom::element root) {
    Names names;
    const dom::object object = root.get_object().value_unsafe();
    for (const auto& [key, value] : object) {
      names.emplace_back(key);
      add_value(value);
    }
    for (const std::string& name : request_->dotted_names()) {
      if (const auto field = field_at(root, name); field && !find_column(names, name)) {
        names.push_back(name);
        add_value(*field);
      }
    }
    if (names != last_names_) optional_ = request_->find_optional(last_names_ = names);
    if (matched_.empty()) {
      const auto positions = request_->match(names, Guess::kYes);
      if (!positions) fail_at(path_, line_, "{}", request_->explain(names));
      for (const std::size_t position : *positions) matched_.push_back(names[position]);
      request_->choose(names, *notes_);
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
      if (auto positions = request_->match(names, Guess::kYes)) {
        if (request_->chosen().empty()) request_->choose(names, *notes_);
        return *std::move(positions);
      }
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
    if ((value.is_array() || value.is_object()) && !request_->takes_nested()) {
      fail_at(path_, line_, "a text or a number is needed in place of {}; {}", excerpt(json),
              advice_on_nested(json));
    }
    return json;
  }

  void add_cell(Record& record, dom::element value) const {
    const std::uint32_t bit = Record::bit_of(record.cells.size());
    if (value.is_array() || value.is_object()) record.nested |= bit;
    if (!value.is_string()) record.literal |= bit;
    record.cells.push_back(cell(value));
  }

  fs::path path_;
  ColumnRequest* request_;
  Notes* notes_;
  dom::parser parser_;
  std::vector<dom::element> values_;
  Names matched_, last_names_;
  FoundColumns optional_;
  /// The optional cells that a record has had. If a later one lacks them, its values are missing.
  std::uint32_t seen_optional_ = 0;
  std::int64_t line_ = 0;
};

Names decode_keys(const Names& written) {
  dom::parser parser;
  Names names;
  for (const std::string& key : written) {
    std::string_view name;
    names.emplace_back(parser.parse(key).get(name) == simdjson::SUCCESS ? name : key);
  }
  return names;
}

/// Whether a file with this outline is an object around its records, not itself a record.
bool wraps_records(const JsonOutline& outline, const ColumnRequest& request) {
  if (outline.lists.empty()) return false;
  if (request.rules() == DataRules::kVersion1) return true;  // It took any list for the records.
  Names own = outline.scalars;
  if (request.takes_nested()) own.insert(own.end(), outline.lists.begin(), outline.lists.end());
  return !request.match(decode_keys(own), Guess::kNo);
}

}  // namespace

void read_json(const TextFile& file, ColumnRequest& request, const RecordSink& sink, Notes& notes) {
  reject_html_or_code_fence(file);
  RecordParser parser(file.path, request, notes);
  const JsonSink parse = [&](std::string& json, std::int64_t line) {
    sink(parser.parse(json, line));
  };
  const JsonOutline outline =
      format_of(file.path) == FileFormat::kJson ? outline_json(file) : JsonOutline();
  if (!wraps_records(outline, request)) return slice_json(file, {}, request.size() > 1, parse);

  const Names lists = decode_keys(outline.lists);
  // Values beside the list may be the record that the user means.
  const std::string doubt =
      outline.scalars.empty() ? ""
                              : fmt::format("if the file is one record, set {} to choose among {}",
                                            request.key(), excerpts(decode_keys(outline.scalars)));
  if (lists.size() > 1) {
    throw InputError(
        "{} holds several arrays of records ({}); save the one to use as its own file{}",
        file.path.string(), excerpts(lists), doubt.empty() ? "" : ", or, " + doubt);
  }
  const std::string note =
      fmt::format("the records are the items of {}; {}", excerpt(lists[0]), doubt);
  if (!doubt.empty()) notes.push_back(note);
  try {
    slice_json(file, outline.lists[0], request.size() > 1, parse);
  } catch (const InputError& error) {
    if (doubt.empty() || parser.has_matched()) throw;
    throw InputError("{} ({})", error.what(), note);
  }
}

}  // namespace lockstep::data
