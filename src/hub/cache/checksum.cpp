#include "checksum.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/pieces.h"

namespace lockstep {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute a checksum");
}

std::string digest(const EVP_MD* algorithm, std::string_view prefix, const File& file,
                   const Heartbeat& heartbeat) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  check(context && EVP_DigestInit_ex(context.get(), algorithm, nullptr) == 1);
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1);
  for_each_piece(file, file.size(), heartbeat, [&](std::span<const std::byte> piece) {
    check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
  });
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context.get(), bytes.data(), &size) == 1);
  return fmt::format("{:02x}", fmt::join(std::span(bytes).first(size), ""));
}

}  // namespace

bool matches_etag(const fs::path& path, std::string_view etag, const Heartbeat& heartbeat) {
  constexpr std::size_t kSha1Digits = 40;
  constexpr std::size_t kSha256Digits = 64;
  if (etag.find_first_not_of("0123456789abcdef") != std::string_view::npos) return true;
  const File file = File::open(path);
  if (etag.size() == kSha256Digits) return digest(EVP_sha256(), "", file, heartbeat) == etag;
  if (etag.size() != kSha1Digits) return true;
  return digest(EVP_sha1(), fmt::format("blob {}", file.size()) + '\0', file, heartbeat) == etag;
}

}  // namespace lockstep
