#include "file_format.h"

#include <algorithm>
#include <array>

#include "lockstep/base/files.h"
#include "lockstep/base/strings.h"

namespace lockstep::data {
namespace {

bool is_named_compressed(const fs::path& path) {
  constexpr std::array kExtensions = {".gz", ".zst", ".zstd", ".bz2", ".xz"};
  return std::ranges::count(kExtensions, ascii_lower(path.extension().string())) > 0;
}

}  // namespace

std::string content_extension(const fs::path& path) {
  const fs::path name = ascii_lower(path.filename().string());
  // pandas' manual names a Parquet file for the compression of its pages: df.parquet.gzip.
  const bool names_codec = name.stem().extension() == ".parquet" &&
                           (name.extension() == ".gzip" || name.extension() == ".snappy");
  return (is_named_compressed(name) || names_codec ? name.stem() : name).extension().string();
}

FileFormat format_of(const fs::path& path) {
  const std::string extension = content_extension(path);
  if (extension == ".csv") return FileFormat::kCsv;
  if (extension == ".tsv") return FileFormat::kTsv;
  if (extension == ".json") return FileFormat::kJson;
  if (extension == ".jsonl" || extension == ".ndjson") return FileFormat::kJsonLines;
  if (extension == ".parquet" || extension == ".pq") return FileFormat::kParquet;
  if (extension == ".arrow" || extension == ".feather") return FileFormat::kArrow;
  return FileFormat::kText;
}

bool is_data_file(const fs::path& path) {
  const std::string extension = content_extension(path);
  return format_of(path) != FileFormat::kText || extension == ".txt" || extension == ".md";
}

int typical_expansion(const fs::path& path) {
  if (format_of(path) == FileFormat::kParquet) return 2;
  return is_named_compressed(path) ? 3 : 1;
}

}  // namespace lockstep::data
