#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "hub_settings.h"
#include "lockstep/base/error.h"
#include "lockstep/hub/detail/http.h"
#include "partial_file.h"
#include "repo.h"

namespace lockstep {

/// The Hub did not answer, or refused. The message gives the cause without the repository's name.
class HubError : public InputError {
 public:
  using InputError::InputError;
};

struct RemoteFile {
  std::string name;
  /// May be empty for a file that does not exist.
  std::string commit;
  /// Empty when the file does not exist. Safe as a file name.
  std::string etag;
  std::optional<std::uint64_t> size;
};

/// Downloads one repository's files from the Hub. Retries transient errors and throws HubError for
/// others.
class HubClient {
 public:
  HubClient(Repo repo, HubSettings settings, const Environment& environment, Heartbeat heartbeat);

  /// Fetches the file's metadata. With `retry` false, makes only one attempt.
  RemoteFile look_up(const std::string& revision, const std::string& file, bool retry);

  /// Calls `on_page` with the JSON of each page of a data set's files.
  void list_files(const std::string& commit,
                  const std::function<void(const std::string&)>& on_page);
  /// The JSON that describes a data set's revision.
  std::string describe(const std::string& revision);

  /// Appends what `incomplete` lacks, verifies its checksum and syncs it.
  void download(const RemoteFile& file, const std::filesystem::path& incomplete);

 private:
  [[nodiscard]] std::string url_of(const std::string& revision, const std::string& file) const;
  [[nodiscard]] HubError error_for(const HttpResponse& response, const std::string& revision) const;
  HttpResponse send_with_redirects(HttpRequest request);
  HttpResponse send_with_retries(const HttpRequest& request, bool retry);
  HttpResponse ask_api(const std::string& url, const std::string& revision);
  void wait_to_retry(const HttpResponse& response, int failures) const;
  void receive(const RemoteFile& file, PartialFile& partial);

  Repo repo_;
  HubSettings settings_;
  Heartbeat heartbeat_;
  HttpClient http_;
};

}  // namespace lockstep
