#include <arrow/array.h>

#include <algorithm>
#include <span>
#include <utility>

#include "../formats/record_reader.h"
#include "../io/byte_source.h"
#include "../io/input_error.h"
#include "../strings/excerpt.h"
#include "cell_writer.h"
#include "columnar_file.h"
#include "used_columns.h"

namespace lockstep::data {
namespace {

class RecordMaker {
 public:
  RecordMaker(const TextFile& file, const UsedColumns& columns, const ColumnRequest& request)
      : file_(&file),
        columns_(&columns),
        takes_nested_(request.takes_nested()),
        writer_(request.keeps_null_fields()),
        most_bytes_(std::max(kFreelyExpandedBytes, kMaxExpansion * fs::file_size(file.path))) {}

  Record make(const arrow::RecordBatch& batch, std::int64_t row) {
    Record record{.line = ++rows_};
    for (const auto& field : columns_->cells) {
      if (field) {
        add_cell(record, batch, *field, row);
      } else {
        record.add_lacking_cell();
      }
    }
    bytes_ += writer_.take_record_bytes() + sizeof record;
    if (bytes_ > most_bytes_) {
      fail_at(file_->path, rows_,
              "the data expands beyond the limit of {} times its size, as ordinary text does not; "
              "if it is right, save it as JSON Lines",
              kMaxExpansion);
    }
    return record;
  }

 private:
  void add_cell(Record& record, const arrow::RecordBatch& batch, const UsedField& field,
                std::int64_t row) try {
    std::shared_ptr<arrow::Array> values = batch.column(field.path[0]);
    for (const int index : std::span(field.path).subspan(1)) {
      if (!values->IsNull(row))
        values = dynamic_cast<const arrow::StructArray&>(*values).field(index);
    }
    writer_.add_cell(record, *values, row);
    if (field.is_class_label && record.cells.back() == "-1") record.cells.back().clear();
    if (!takes_nested_ && record.is_nested(record.cells.size() - 1)) {
      throw InputError("a text or a number is needed in place of {}; {}",
                       excerpt(record.cells.back()), advice_on_nested(record.cells.back()));
    }
  } catch (const InputError& error) {
    fail_at(file_->path, rows_, "in the column {}, {}", excerpt(field.name), error.what());
  }

  const TextFile* file_;
  const UsedColumns* columns_;
  bool takes_nested_;
  CellWriter writer_;
  std::int64_t rows_ = 0;
  std::uint64_t bytes_ = 0, most_bytes_;
};

}  // namespace

void read_columnar(const TextFile& file, ColumnRequest& request, const RecordSink& sink,
                   Notes& notes) {
  const auto source = ColumnarFile::open(file.path);
  const UsedColumns columns = choose_columns(file.path, source->schema(), request, notes);
  RecordMaker maker(file, columns, request);
  source->read(columns.to_read, [&](const arrow::RecordBatch& batch) {
    if (std::cmp_not_equal(batch.num_columns(), columns.to_read.size()))
      throw InputError("{} is damaged: a column has no values", file.path.string());
    file.heartbeat();
    for (std::int64_t row = 0; row < batch.num_rows(); ++row) sink(maker.make(batch, row));
  });
  if (!file.digest.empty() && source->digest(columns.to_read, file.heartbeat) != file.digest)
    throw FileChanged(file.path);
}

std::string hash_used_columns(const fs::path& path, ColumnRequest& request,
                              const Heartbeat& heartbeat) {
  const auto source = ColumnarFile::open(path);
  Notes repeated;  // Reading the file gives them.
  return source->digest(choose_columns(path, source->schema(), request, repeated).to_read,
                        heartbeat);
}

}  // namespace lockstep::data
