#include "list_cells.h"

#include "../strings/excerpt.h"
#include "../strings/number.h"
#include "../strings/unicode.h"
#include "lockstep/base/error.h"
#include "lockstep/text/detail/jinja.h"

namespace lockstep::data {
namespace {

bool is_bracketed(std::string_view text) { return text.starts_with('[') && text.ends_with(']'); }

/// Empty for a single value.
std::optional<jinja::Value::List> list_in(const Record& record, std::size_t cell) {
  const std::string& text = record.cells[cell];
  if (!record.is_nested(cell) && !is_bracketed(text)) return std::nullopt;
  const std::optional<jinja::Value> value = jinja::Value::parse_json(text);
  if (value && value->list() != nullptr) return *value->list();
  if (record.is_nested(cell))
    throw InputError("a text or a list is needed in place of {}", excerpt(text));
  return std::nullopt;
}

/// pandas and `datasets` write a list into a CSV file as Python or NumPy prints it.
[[noreturn]] void refuse_printed_list(std::string_view text) {
  throw InputError(
      "{} is a list as Python prints it; save the data as JSON Lines, with "
      "to_json(orient='records', lines=True)",
      excerpt(text));
}

/// DPR's and Tevatron's documents are objects with a `text` and a `title`.
std::string document_text(const jinja::Value& item) {
  const auto field = [&](const char* key) {
    return item.find(key) != nullptr ? item.find(key)->string() : nullptr;
  };
  if (const std::string* text = field("text")) {
    const std::string* title = field("title");
    return title == nullptr || is_blank(*title) ? *text : *title + " " + *text;
  }
  if (item.list() != nullptr || item.dict() != nullptr)
    throw InputError("a list of documents needs texts, unlike {}", excerpt(item.to_json()));
  if (item.string() != nullptr) return *item.string();
  return item.is_none() ? "" : item.to_json();
}

}  // namespace

bool holds_list(const Record& record, std::size_t cell) {
  return record.is_nested(cell) || is_bracketed(record.cells[cell]);
}

bool has_negatives(const Record& record, std::size_t first_cell) {
  for (std::size_t cell = first_cell; cell < record.cells.size(); ++cell) {
    if (!record.lacks_column(cell)) return true;
  }
  return false;
}

Names texts_in(const Record& record, std::size_t cell) {
  const std::string& text = record.cells[cell];
  const auto items = list_in(record, cell);
  if (!items) {
    if ((text.starts_with("['") || text.starts_with("[\"")) &&
        (text.ends_with("']") || text.ends_with("\"]")))
      refuse_printed_list(text);
    return {text};
  }
  Names texts;
  for (const jinja::Value& item : *items) {
    // A text such as "[1]" only looks like a list.
    if (item.string() == nullptr && !item.is_none() && !record.is_nested(cell)) return {text};
    texts.push_back(document_text(item));
  }
  return texts;
}

std::optional<double> parse_relevance(std::string_view text, bool decimal_commas) {
  if (const auto number = parse_number(strip(text), decimal_commas)) return number;
  const std::string word = fold(text);
  if (word == "true" || word == "yes") return 1;
  if (word == "false" || word == "no") return 0;
  return std::nullopt;
}

std::vector<double> labels_in(const Record& record, std::size_t cell) {
  const auto parse = [&](const std::string& text) {
    if (const auto label = parse_relevance(text, record.decimal_commas)) return *label;
    if (is_bracketed(text) && !record.is_nested(cell)) refuse_printed_list(text);
    throw InputError("the label {} is not a number", excerpt(text));
  };
  const auto items = list_in(record, cell);
  if (!items) return {parse(record.cells[cell])};
  std::vector<double> labels;
  labels.reserve(items->size());
  for (const jinja::Value& item : *items)
    labels.push_back(parse(item.string() != nullptr ? *item.string() : item.to_json()));
  return labels;
}

}  // namespace lockstep::data
