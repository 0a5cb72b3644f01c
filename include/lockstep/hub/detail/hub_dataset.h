#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/base/environment.h"
#include "lockstep/base/files.h"

namespace lockstep {

struct DatasetRequest {
  std::string name;
  std::string revision;
  /// As in ModelRequest.
  std::string token;
  fs::path cache_dir;
};

/// The size of each file, by its path in the repository.
using FileSizes = std::map<std::string, std::int64_t>;

/// One commit of a data set on the Hub. Offline, or if the Hub does not answer, it is the cached
/// one. Its InputErrors give the cause without the data set's name.
class HubDataset {
 public:
  HubDataset(const DatasetRequest& request, const Environment& environment,
             const Heartbeat& heartbeat);
  ~HubDataset();

  [[nodiscard]] const std::string& commit() const;
  [[nodiscard]] const FileSizes& files() const;
  /// False if only the cached files are known, which may be a part.
  [[nodiscard]] bool is_listed() const;
  /// Downloads one of `files` unless it is cached, and returns its place.
  fs::path fetch(const std::string& file);
  /// Makes this commit the one that is used offline. Call it once all that is needed is fetched.
  void keep();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
