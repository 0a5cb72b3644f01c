#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "http.h"
#include "hub_settings.h"
#include "lockstep/base/error.h"
#include "partial_file.h"

namespace lockstep {

/// The Hub did not answer, or refused. The message gives the cause without the model's name.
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

/// The files of one model on the Hub. Retries what may pass, and throws HubError for the rest.
class HubClient {
 public:
  HubClient(std::string model, const Environment& environment, Heartbeat heartbeat);

  /// With `retry` false it asks only once.
  RemoteFile look_up(const std::string& revision, const std::string& file, bool retry);

  /// `destination` appears once it is whole and checked. The caller holds the file's lock.
  void download(const RemoteFile& file, const std::filesystem::path& destination);

 private:
  [[nodiscard]] std::string url_of(const std::string& revision, const std::string& file) const;
  [[nodiscard]] HubError refusal(const HttpResponse& response, const std::string& revision) const;
  HttpResponse follow(HttpRequest request);
  void wait_to_retry(const HttpResponse& response, int failures) const;
  void receive(const RemoteFile& file, PartialFile& partial);

  std::string model_;
  HubSettings settings_;
  Heartbeat heartbeat_;
  HttpClient http_;
};

}  // namespace lockstep
