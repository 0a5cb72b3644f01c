#pragma once

#include "io/encoding.h"
#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

/// The first record of a job's data, in one layout after another.
class FirstFile {
 public:
  explicit FirstFile(const DataSettings& settings) : settings_(&settings) {}

  /// Empty if the file cannot be read in that layout.
  std::optional<Record> read(const Layout& layout);
  /// Telling the encoding for certain reads the whole file, so it is only for when nothing matched.
  bool retry_with_certain_encoding();

  /// Whether a `.txt` file is a table. Otherwise it has no records.
  bool text_is_table = false;

 private:
  [[nodiscard]] std::optional<TextFile> open() const;

  const DataSettings* settings_;
  std::optional<TextFile> file_;
  bool has_matched_ = false;
};

template <class Found>
Found search_first_file(const Job& job, Found (*find)(FirstFile&, const Job&)) {
  FirstFile file(job.data);
  Found found = find(file, job);
  if (file.retry_with_certain_encoding()) return find(file, job);
  return found;
}

}  // namespace lockstep::data
