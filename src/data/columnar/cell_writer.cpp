#include "cell_writer.h"

#include <arrow/array.h>
#include <arrow/scalar.h>
#include <arrow/util/float16.h>
#include <arrow/visit_array_inline.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "../io/input_error.h"
#include "../strings/excerpt.h"

namespace lockstep::data {

void CellWriter::add_cell(Record& record, const arrow::Array& column, std::int64_t row) {
  json_.clear();
  is_text_ = false;
  write(column, row);
  if (!is_text_) {
    const std::uint32_t bit = Record::bit_of(record.cells.size());
    record.literal |= bit;
    if (json_.starts_with('[') || json_.starts_with('{')) record.nested |= bit;
    if (json_ == "null") json_.clear();
  }
  record.cells.push_back(json_);
}

std::uint64_t CellWriter::take_record_bytes() {
  return std::exchange(record_bytes_, 0) + std::exchange(record_values_, 0);
}

void CellWriter::count(std::size_t bytes) {
  constexpr std::size_t kBytesPerValue = 8;
  record_bytes_ += bytes;
  if (record_bytes_ + (record_values_ * kBytesPerValue) > kMaxRecordBytes)
    throw InputError("the record is larger than the limit of {} MiB", kMaxRecordMebibytes);
}

void CellWriter::write(const arrow::Array& array, std::int64_t index) {
  ++record_values_;
  count(0);
  if (array.IsNull(index)) {
    json_ += "null";
  } else if (!arrow::VisitArrayInline(array, this, index).ok()) {
    throw InputError("values of the type {} are not supported", excerpt(array.type()->ToString()));
  }
}

template <class Array>
arrow::Status CellWriter::Visit(const Array& array, std::int64_t index) {
  using Type = typename Array::TypeClass;
  if constexpr (std::is_same_v<Type, arrow::BooleanType> || arrow::is_integer_type<Type>::value) {
    fmt::format_to(std::back_inserter(json_), "{}", array.Value(index));
  } else if constexpr (std::is_same_v<Type, arrow::HalfFloatType>) {
    write_number(arrow::util::Float16::FromBits(array.Value(index)).ToDouble());
  } else if constexpr (arrow::is_floating_type<Type>::value) {
    write_number(array.Value(index));
  } else if constexpr (arrow::is_decimal_type<Type>::value) {
    write_json(array.FormatValue(index));
  } else if constexpr (arrow::is_temporal_type<Type>::value) {
    ARROW_ASSIGN_OR_RAISE(const auto scalar, array.GetScalar(index));
    write_text(scalar->ToString());
  } else if constexpr (requires { write_text(array.GetView(index)); }) {
    write_text(array.GetView(index));
  } else if constexpr (std::is_same_v<Type, arrow::MapType>) {
    write_map(array, index);
  } else if constexpr (requires { array.values()->length() + array.value_length(index); }) {
    write_list(*array.values(), array.value_offset(index), array.value_length(index));
  } else if constexpr (std::is_same_v<Type, arrow::StructType>) {
    write_struct(array, index);
  } else if constexpr (std::is_same_v<Type, arrow::DictionaryType>) {
    write(*array.dictionary(), array.GetValueIndex(index));
  } else if constexpr (std::is_same_v<Array, arrow::ExtensionArray>) {
    if (array.extension_type()->extension_name() != "arrow.json") {
      write(*array.storage(), index);
    } else {
      ARROW_ASSIGN_OR_RAISE(const auto scalar, array.storage()->GetScalar(index));
      write_json(scalar->ToString());
    }
  } else {
    return arrow::Status::NotImplemented("");
  }
  return arrow::Status::OK();
}

void CellWriter::write_number(double number) {
  if (std::isinf(number)) throw InputError("a finite number is needed in place of {}", number);
  json_ += nlohmann::json(number).dump();  // null for NaN, which pandas writes for a gap.
}

void CellWriter::write_text(std::string_view text) {
  count(text.size());
  if (!simdjson::validate_utf8(text)) throw InputError("these bytes are not UTF-8 text");
  is_text_ = json_.empty();
  if (is_text_) {
    json_ = text;
  } else {
    json_ += nlohmann::json(text).dump();
  }
}

void CellWriter::write_json(std::string_view json) {
  simdjson::dom::element value;
  count(json.size());
  if (parser_.parse(json.data(), json.size()).get(value) != simdjson::SUCCESS)
    throw InputError("{} is not valid JSON", excerpt(json));
  if (std::string_view text; json_.empty() && value.get(text) == simdjson::SUCCESS) {
    json_ = text;
    is_text_ = true;
  } else {
    json_ += simdjson::minify(value);
  }
}

void CellWriter::write_list(const arrow::Array& items, std::int64_t first, std::int64_t count) {
  json_ += '[';
  for (std::int64_t i = 0; i < count; ++i) {
    if (i > 0) json_ += ',';
    write(items, first + i);
  }
  json_ += ']';
}

void CellWriter::write_struct(const arrow::StructArray& array, std::int64_t index) {
  json_ += '{';
  for (int i = 0; i < array.num_fields(); ++i) {
    const std::string& name = array.struct_type()->field(i)->name();
    const std::size_t before = json_.size();
    if (!json_.ends_with('{')) json_ += ',';
    write_text(name);
    json_ += ':';
    write(*array.field(i), index);
    // A message that calls a tool has null for its content, and templates test for that.
    if (!keeps_null_fields_ && json_.ends_with(":null") && name != "content") json_.resize(before);
  }
  json_ += '}';
}

void CellWriter::write_map(const arrow::MapArray& array, std::int64_t index) {
  json_ += '{';
  for (std::int64_t i = array.value_offset(index); i < array.value_offset(index + 1); ++i) {
    if (!json_.ends_with('{')) json_ += ',';
    const std::size_t key = json_.size();
    write(*array.keys(), i);
    if (json_[key] != '"')
      json_.replace(key, json_.size(), nlohmann::json(json_.substr(key)).dump());
    json_ += ':';
    write(*array.items(), i);
  }
  json_ += '}';
}

}  // namespace lockstep::data
