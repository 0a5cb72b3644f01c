#include "first_file.h"

#include "formats/first_record.h"
#include "formats/record_reader.h"
#include "io/file_list.h"
#include "lockstep/base/error.h"
#include "lockstep/job/detail/data_keys.h"

namespace lockstep::data {

std::optional<Record> FirstFile::read(const Layout& layout) try {
  if (!file_) file_ = open();
  if (!file_) return std::nullopt;
  std::optional<Record> record = first_record(*file_, layout, *settings_);
  has_matched_ = has_matched_ || record.has_value();
  return record;
} catch (const InputError&) {
  return std::nullopt;
}

bool FirstFile::retry_with_certain_encoding() try {
  if (has_matched_ || !file_) return false;
  Notes notes;
  file_ = open_data_file(file_->path, settings_->encoding, no_heartbeat, notes);
  return true;
} catch (const InputError&) {
  return false;
}

std::optional<TextFile> FirstFile::open() const {
  for (const char* key : kDataFileKeys) {
    for (const fs::path& path :
         expand_paths(key, files_of_key(*settings_, key), settings_->rules)) {
      if (format_of(path) == FileFormat::kText && !text_is_table) return std::nullopt;
      if (fs::file_size(path) > 0) return glance_at_data_file(path);
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::data
