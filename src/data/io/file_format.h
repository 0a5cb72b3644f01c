#pragma once

#include <filesystem>
#include <string>

namespace lockstep::data {

enum class FileFormat { kText, kCsv, kTsv, kJson, kJsonLines, kParquet, kArrow };

/// In lower case, and without that of a compression: `.csv` for `A.CSV.gz`.
std::string content_extension(const std::filesystem::path& path);

/// By that extension. An unknown one means text.
FileFormat format_of(const std::filesystem::path& path);

/// Whether the name says that the file holds records or text, as opposed to pictures or code.
bool is_data_file(const std::filesystem::path& path);

/// Roughly how many bytes of text such a file holds for each of its own.
int typical_expansion(const std::filesystem::path& path);

inline bool is_json(FileFormat format) {
  return format == FileFormat::kJson || format == FileFormat::kJsonLines;
}
inline bool is_columnar(FileFormat format) {
  return format == FileFormat::kParquet || format == FileFormat::kArrow;
}

/// What messages count a file's records by.
inline const char* line_or_row(const std::filesystem::path& path) {
  return is_columnar(format_of(path)) ? "row" : "line";
}

}  // namespace lockstep::data
