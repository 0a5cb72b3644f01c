#include "token_store.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/base/pieces.h"

namespace lockstep::data {
namespace {

constexpr std::uint64_t kMagic = 0x534e4b544b434f4c;  // "LOCKTKNS"

struct Footer {
  std::uint64_t magic = kMagic;
  std::uint64_t version = kStoreVersion;
  std::uint64_t tokens = 0;
  std::uint64_t entries = 0;
  std::uint64_t summary_bytes = 0;
  /// Of every byte before it.
  std::array<char, 32> checksum{};
};

/// The tokens' bytes, padded so that the entries are aligned.
std::uint64_t entries_offset(std::uint64_t tokens) {
  return (tokens + (tokens % 2)) * sizeof(TokenId);
}

bool is_whole(const File& file, const Heartbeat& heartbeat) {
  const std::uint64_t size = file.size();
  Footer footer;
  if (size < sizeof footer) return false;
  file.read_at(size - sizeof footer, std::as_writable_bytes(std::span(&footer, 1)));
  if (footer.magic != kMagic || footer.version != kStoreVersion) return false;
  Hasher hasher;
  for_each_piece(file, size - footer.checksum.size(), heartbeat,
                 [&](std::span<const std::byte> piece) { hasher.add(piece); });
  return std::ranges::equal(hasher.hex(), footer.checksum);
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoreSummary, skipped, label_names, notes, fingerprint)

std::shared_ptr<const TokenStore> TokenStore::open(const fs::path& path,
                                                   const Heartbeat& heartbeat) {
  try {
    if (!is_whole(File::open(path), heartbeat)) return nullptr;
  } catch (const InputError&) {
    return nullptr;
  }
  return std::make_shared<const TokenStore>(path);
}

TokenStore::TokenStore(const fs::path& path) : file_(path) {
  const std::span<const std::byte> bytes = file_.bytes();
  Footer footer;
  std::memcpy(&footer, bytes.last(sizeof footer).data(), sizeof footer);
  const std::uint64_t offset = entries_offset(footer.tokens);
  tokens_ = {reinterpret_cast<const TokenId*>(bytes.data()), footer.tokens};
  entries_ = {reinterpret_cast<const StoreEntry*>(bytes.data() + offset), footer.entries};
  nlohmann::json::parse(file_.text().substr(offset + entries_.size_bytes(), footer.summary_bytes))
      .get_to(summary_);
}

StoreWriter::StoreWriter(const fs::path& path, const fs::path& spill_path, Heartbeat heartbeat)
    : file_(File::create(path)),
      spill_(File::create(spill_path)),
      heartbeat_(std::move(heartbeat)) {}

void StoreWriter::append(std::span<const TokenId> tokens, std::span<StoreEntry> entries) {
  std::uint64_t offset = token_count_;
  for (StoreEntry& entry : entries) {
    entry.offset = offset;
    offset += entry.length;
    // Field by field, so that the fingerprint depends neither on the layout nor on lines.
    const std::array<std::int64_t, 5> meaning = {
        entry.length, entry.boundary, std::bit_cast<std::int64_t>(entry.group),
        std::bit_cast<std::int64_t>(entry.label), entry.label_name};
    entry_hash_.add(std::as_bytes(std::span(meaning)));
  }
  token_hash_.add(std::as_bytes(tokens));
  write(std::as_bytes(tokens));
  spill_.write(std::as_bytes(entries));
  token_count_ += tokens.size();
  entry_count_ += entries.size();
}

void StoreWriter::finish(StoreSummary summary) {
  Hasher fingerprint;
  fingerprint.add_field(token_hash_.hex()).add_field(entry_hash_.hex());
  for (const std::string& name : summary.label_names) fingerprint.add_field(name);
  summary.fingerprint = fingerprint.hex();

  write(std::vector<std::byte>(entries_offset(token_count_) - (token_count_ * sizeof(TokenId))));
  copy_entries();
  const std::string json = nlohmann::json(summary).dump();
  write(std::as_bytes(std::span(json)));
  const Footer footer{
      .tokens = token_count_, .entries = entry_count_, .summary_bytes = json.size()};
  write(std::as_bytes(std::span(&footer, 1)).first(offsetof(Footer, checksum)));
  file_.write(checksum_.hex());
  file_.sync();
}

void StoreWriter::write(std::span<const std::byte> bytes) {
  checksum_.add(bytes);
  file_.write(bytes);
}

void StoreWriter::copy_entries() {
  for_each_piece(File::open(spill_.path()), entry_count_ * sizeof(StoreEntry), heartbeat_,
                 [&](std::span<const std::byte> piece) { write(piece); });
}

}  // namespace lockstep::data
