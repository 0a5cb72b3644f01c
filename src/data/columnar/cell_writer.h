#pragma once

#include <arrow/type_fwd.h>
#include <simdjson.h>

#include <cstdint>
#include <string>

#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

/// Gives Arrow's values the cells that they would have in JSON Lines. Its InputErrors name no file.
class CellWriter {
 public:
  /// A struct has a field for every key of any row, and null where a row had none. Those are
  /// dropped, unless `keeps_null_fields`.
  explicit CellWriter(bool keeps_null_fields) : keeps_null_fields_(keeps_null_fields) {}

  void add_cell(Record& record, const arrow::Array& column, std::int64_t row);
  /// The size of the record since the last call. A number counts as one byte, since padded token
  /// ids compress far better than text.
  std::uint64_t take_record_bytes();

  template <class Array>
  // NOLINTNEXTLINE(readability-identifier-naming): arrow::VisitArrayInline calls it.
  arrow::Status Visit(const Array& array, std::int64_t index);

 private:
  void write(const arrow::Array& array, std::int64_t index);
  void write_number(double number);
  void write_text(std::string_view text);
  void write_json(std::string_view json);
  void write_list(const arrow::Array& items, std::int64_t first, std::int64_t count);
  void write_struct(const arrow::StructArray& array, std::int64_t index);
  void write_map(const arrow::MapArray& array, std::int64_t index);
  void count(std::size_t bytes);

  bool keeps_null_fields_;
  /// Of the cell. A text that is the whole cell is not quoted.
  std::string json_;
  bool is_text_ = false;
  std::uint64_t record_bytes_ = 0, record_values_ = 0;
  simdjson::dom::parser parser_;
};

}  // namespace lockstep::data
