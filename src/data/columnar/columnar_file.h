#pragma once

#include <arrow/record_batch.h>

#include <functional>
#include <memory>

#include "../formats/columns.h"
#include "lockstep/base/files.h"

namespace lockstep::data {

/// A Parquet file, or an Arrow file or stream. Every failure is an InputError that names it.
class ColumnarFile {
 public:
  using BatchSink = std::function<void(const arrow::RecordBatch&)>;

  static std::unique_ptr<ColumnarFile> open(const fs::path& path);

  virtual ~ColumnarFile() = default;
  [[nodiscard]] virtual const arrow::Schema& schema() const = 0;
  /// The batches are validated, and have these columns, whose positions must be ascending.
  virtual void read(const Positions& columns, const BatchSink& sink) = 0;
  /// Changes if what `read` gives for these columns does.
  virtual std::string digest(const Positions& columns, const Heartbeat& heartbeat) = 0;
};

}  // namespace lockstep::data
