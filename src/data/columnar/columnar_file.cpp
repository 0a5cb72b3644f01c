#include "columnar_file.h"

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/type.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "../io/byte_source.h"
#include "../io/input_error.h"
#include "../io/other_formats.h"
#include "../strings/excerpt.h"

namespace lockstep::data {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kArrowFileStart = "ARROW1";
constexpr std::string_view kArrowStreamStart = "\xFF\xFF\xFF\xFF";
constexpr std::string_view kArrowStreamEnd = "\xFF\xFF\xFF\xFF\0\0\0\0"sv;
constexpr std::string_view kParquetMark = "PAR1";
constexpr std::string_view kEncryptedFooterMark = "PARE";
constexpr std::int64_t kReadAhead = std::uint64_t{1} << 20U;

/// The memory that decoding a file of that size may take. The pools are never destroyed, as Arrow's
/// I/O thread may free a buffer after its file is closed.
arrow::MemoryPool* pool_for(std::int64_t file_size) {
  static std::mutex mutex;
  static auto& pools = *new std::map<std::int64_t, arrow::CappedMemoryPool>;
  const auto limit = static_cast<std::int64_t>(kFreelyExpandedBytes + (kMaxExpansion * file_size));
  const std::scoped_lock lock(mutex);
  return &pools.try_emplace(limit, arrow::system_memory_pool(), limit).first->second;
}

[[noreturn]] void refuse_encrypted(const fs::path& path) {
  throw InputError("{} is an encrypted Parquet file; save it again without encryption",
                   path.string());
}

class OpenFile {
 public:
  explicit OpenFile(const fs::path& path)
      : path_(path),
        size_(static_cast<std::int64_t>(File::open(path).size())),
        pool_(pool_for(size_)),
        stream_(checked([&] { return arrow::io::ReadableFile::Open(path.string(), pool_); })) {}

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] arrow::MemoryPool* pool() const { return pool_; }
  [[nodiscard]] const std::shared_ptr<arrow::io::ReadableFile>& stream() const { return stream_; }

  [[nodiscard]] std::string bytes_at(std::int64_t offset, std::int64_t count) const {
    return checked([&] { return stream_->ReadAt(offset, count); })->ToString();
  }
  [[nodiscard]] bool starts_with(std::string_view mark) const {
    return bytes_at(0, std::ssize(mark)) == mark;
  }
  void require_end(std::string_view mark) const {
    if (size_ < 2 * std::ssize(mark) ||
        bytes_at(size_ - std::ssize(mark), std::ssize(mark)) != mark)
      throw InputError("{} is truncated; copy or download it again", path_.string());
  }

  /// Arrow reports some failures by its result, and others by exceptions.
  template <class Call>
  auto checked(const Call& call) const -> typename decltype(call())::ValueType {
    arrow::Status status;
    try {
      auto result = call();
      if (result.ok()) return std::move(result).ValueUnsafe();
      status = result.status();
    } catch (const std::exception& error) {
      status = arrow::Status::Invalid(error.what());
    }
    fail(status);
  }

  [[noreturn]] void fail(const arrow::Status& status) const {
    constexpr std::size_t kLongestCause = 200;
    const std::string cause = status.message().substr(0, kLongestCause);
    if (cause.find("MemoryPool bytes_allocated cap exceeded") != std::string::npos) {
      throw InputError(
          "{} is damaged, or expands beyond the limit of {} times its size, as ordinary text does "
          "not; if it is right, save it as JSON Lines",
          path_.string(), kMaxExpansion);
    }
    throw InputError("{} is damaged, or uses what Apache Arrow cannot read: {:?}", path_.string(),
                     cause);
  }

  /// Returns the number of rows.
  template <class Next>
  std::int64_t pass_on(const Next& next, const ColumnarFile::BatchSink& sink) const {
    std::int64_t rows = 0;
    while (const std::shared_ptr<arrow::RecordBatch> batch = checked(next)) {
      if (const arrow::Status status = batch->ValidateFull(); !status.ok()) fail(status);
      sink(*batch);
      rows += batch->num_rows();
    }
    return rows;
  }

 private:
  fs::path path_;
  std::int64_t size_;
  arrow::MemoryPool* pool_;
  std::shared_ptr<arrow::io::ReadableFile> stream_;
};

class ParquetFile final : public ColumnarFile {
 public:
  explicit ParquetFile(std::unique_ptr<OpenFile> file) : file_(std::move(file)) {
    file_->require_end(kParquetMark);
    // Page by page, since one row group may hold the whole file.
    parquet::ReaderProperties pages(file_->pool());
    pages.enable_buffered_stream();
    pages.set_buffer_size(kReadAhead);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);
    arrays.set_arrow_extensions_enabled(true);
    reader_ = file_->checked([&] {
      return parquet::arrow::FileReader::Make(
          file_->pool(), parquet::ParquetFileReader::Open(file_->stream(), pages), arrays);
    });
    metadata_ = reader_->parquet_reader()->metadata();
    // Arrow opens one whose footer is plaintext, but crashes when digest() serializes that footer.
    if (metadata_->is_encryption_algorithm_set()) refuse_encrypted(file_->path());
    schema_ = file_->checked([&]() -> arrow::Result<std::shared_ptr<arrow::Schema>> {
      std::shared_ptr<arrow::Schema> schema;
      ARROW_RETURN_NOT_OK(reader_->GetSchema(&schema));
      return schema;
    });
  }

  [[nodiscard]] const arrow::Schema& schema() const override { return *schema_; }

  void read(const Positions& columns, const BatchSink& sink) override {
    const std::vector<int> leaves = leaves_of(columns);
    for (int group = 0; group < metadata_->num_row_groups(); ++group) {
      std::int64_t rows = 0;
      const auto batches = file_->checked([&] {
        rows = metadata_->RowGroup(group)->num_rows();
        reader_->set_batch_size(batch_size(*metadata_->RowGroup(group), leaves));
        return reader_->GetRecordBatchReader({group}, leaves);
      });
      if (file_->pass_on([&] { return batches->Next(); }, sink) != rows)
        file_->fail(arrow::Status::Invalid("row group ", group, " has a wrong number of rows"));
    }
  }

  /// Of the footer and those columns, so that the others are never read.
  std::string digest(const Positions& columns, const Heartbeat& heartbeat) override {
    Hasher hasher;
    hasher.add_field(file_->checked([&] { return arrow::Result(metadata_->SerializeToString()); }));
    for (const auto& [begin, end] : file_->checked([&] { return chunks_of(columns); })) {
      for (std::int64_t at = begin; at < end; at += kReadAhead, heartbeat())
        hasher.add_field(file_->bytes_at(at, std::min(kReadAhead, end - at)));
    }
    return hasher.hex();
  }

 private:
  using ByteRanges = std::vector<std::pair<std::int64_t, std::int64_t>>;

  static void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
    if (field.is_leaf()) leaves.push_back(field.column_index);
    for (const auto& child : field.children) add_leaves(child, leaves);
  }

  [[nodiscard]] std::vector<int> leaves_of(const Positions& columns) const {
    std::vector<int> leaves;
    for (const std::size_t column : columns)
      add_leaves(reader_->manifest().schema_fields[column], leaves);
    return leaves;
  }

  /// As many rows as make about kReadAhead bytes.
  static std::int64_t batch_size(const parquet::RowGroupMetaData& group,
                                 const std::vector<int>& leaves) {
    constexpr double kMostRows = 128;
    double bytes = 0;
    for (const int leaf : leaves)
      bytes += static_cast<double>(group.ColumnChunk(leaf)->total_uncompressed_size());
    const double rows = kReadAhead * static_cast<double>(group.num_rows()) / std::max(bytes, 1.0);
    return static_cast<std::int64_t>(std::clamp(rows, 1.0, kMostRows));
  }

  [[nodiscard]] arrow::Result<ByteRanges> chunks_of(const Positions& columns) const {
    const std::vector<int> leaves = leaves_of(columns);
    ByteRanges ranges;
    std::int64_t left = file_->size();
    for (int group = 0; group < metadata_->num_row_groups(); ++group) {
      for (const int leaf : leaves) {
        const auto chunk = metadata_->RowGroup(group)->ColumnChunk(leaf);
        std::int64_t begin = chunk->data_page_offset();
        if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0)
          begin = std::min(begin, chunk->dictionary_page_offset());
        const std::int64_t size = chunk->total_compressed_size();
        if (begin < 0 || size < 0 || size > left || begin > file_->size() - size)
          return arrow::Status::Invalid("row group ", group, " lies outside the file");
        left -= size;
        ranges.emplace_back(begin, begin + size);
      }
    }
    return ranges;
  }

  std::unique_ptr<OpenFile> file_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::shared_ptr<arrow::Schema> schema_;
};

/// `datasets` writes the stream format, and Feather is the file format.
class ArrowFile final : public ColumnarFile {
 public:
  explicit ArrowFile(std::unique_ptr<OpenFile> file)
      : file_(std::move(file)), is_stream_(file_->starts_with(kArrowStreamStart)) {
    // Arrow would take a stream that is cut off between two batches for a whole one.
    file_->require_end(is_stream_ ? kArrowStreamEnd : kArrowFileStart);
    schema_ = is_stream_ ? open_stream({})->schema() : open_file({})->schema();
  }

  [[nodiscard]] const arrow::Schema& schema() const override { return *schema_; }

  void read(const Positions& columns, const BatchSink& sink) override {
    if (is_stream_) {
      const auto batches = open_stream(columns);
      file_->pass_on([&] { return batches->Next(); }, sink);
      if (file_->checked([&] { return file_->stream()->Tell(); }) != file_->size())
        file_->fail(arrow::Status::Invalid("more follows the end of the stream"));
      return;
    }
    const auto batches = open_file(columns);
    int index = 0;
    const auto next = [&]() -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
      if (index == batches->num_record_batches()) return nullptr;
      return batches->ReadRecordBatch(index++);
    };
    file_->pass_on(next, sink);
  }

  std::string digest(const Positions& /*columns*/, const Heartbeat& heartbeat) override {
    return hash_file(file_->path(), heartbeat);
  }

 private:
  [[nodiscard]] arrow::ipc::IpcReadOptions options_for(const Positions& columns) const {
    return {.memory_pool = file_->pool(),
            .included_fields = {columns.begin(), columns.end()},
            .use_threads = false};
  }

  [[nodiscard]] std::shared_ptr<arrow::RecordBatchReader> open_stream(
      const Positions& columns) const {
    if (const arrow::Status status = file_->stream()->Seek(0); !status.ok()) file_->fail(status);
    return file_->checked([&] {
      return arrow::ipc::RecordBatchStreamReader::Open(file_->stream(), options_for(columns));
    });
  }

  [[nodiscard]] std::shared_ptr<arrow::ipc::RecordBatchFileReader> open_file(
      const Positions& columns) const {
    return file_->checked([&] {
      return arrow::ipc::RecordBatchFileReader::Open(file_->stream(), options_for(columns));
    });
  }

  std::unique_ptr<OpenFile> file_;
  bool is_stream_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace

std::unique_ptr<ColumnarFile> ColumnarFile::open(const fs::path& path) {
  auto file = std::make_unique<OpenFile>(path);
  if (file->starts_with(kParquetMark)) return std::make_unique<ParquetFile>(std::move(file));
  if (file->starts_with(kEncryptedFooterMark)) refuse_encrypted(path);
  if (file->starts_with(kArrowFileStart) || file->starts_with(kArrowStreamStart))
    return std::make_unique<ArrowFile>(std::move(file));
  std::string head;
  ByteSource(path, no_heartbeat).read(head);
  if (head.starts_with(kParquetMark) || head.starts_with(kArrowFileStart) ||
      head.starts_with(kArrowStreamStart))
    throw InputError("{} is compressed as a whole; unpack it first", path.string());
  refuse_other_formats(path, head);
  throw InputError("{} is neither Parquet nor Arrow, but starts with {}; download it again",
                   path.string(), excerpt(head));
}

}  // namespace lockstep::data
