#pragma once

#include <string>
#include <thread>

#include "lockstep/base/files.h"

namespace lockstep {

/// A lock for file systems whose `flock` is missing or node-local: a file that one process creates
/// and keeps appending to. A holder that freezes loses it unawares, so it only saves duplicate
/// work.
class Lease {
 public:
  /// Blocks until the lease is free or its holder has stopped renewing it.
  Lease(fs::path path, const Heartbeat& heartbeat);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

 private:
  fs::path path_;
  /// What the file starts with: this host and process.
  std::string holder_;
  std::jthread renewer_;
};

}  // namespace lockstep
