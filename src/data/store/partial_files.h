#pragma once

#include <array>
#include <thread>

#include "lockstep/base/files.h"

namespace lockstep::data {

/// The names of the files that one build of a store writes. They are unique, because some cluster
/// file systems have no locks, and there several processes build one store at once. The files are
/// touched regularly while this object lives, and removed with it.
class PartialFiles {
 public:
  explicit PartialFiles(const fs::path& store_path);
  PartialFiles(const PartialFiles&) = delete;
  PartialFiles& operator=(const PartialFiles&) = delete;
  ~PartialFiles();

  [[nodiscard]] const fs::path& store() const { return paths_[0]; }
  [[nodiscard]] std::array<fs::path, 3> spills() const { return {paths_[1], paths_[2], paths_[3]}; }
  [[nodiscard]] bool all_exist() const;

 private:
  void keep_touching(const std::stop_token& stop) const;

  std::array<fs::path, 4> paths_;
  std::jthread toucher_;
};

/// Removes what killed builds left in a cache folder, as far as the folder can be written.
void remove_abandoned_files(const fs::path& folder);

}  // namespace lockstep::data
