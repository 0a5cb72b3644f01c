#include "token_store.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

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
  std::uint64_t spans = 0;
  std::uint64_t examples = 0;
  std::uint64_t summary_bytes = 0;
  /// Of every byte before it.
  std::array<char, 32> checksum{};
};

/// An odd number of tokens is padded, so that the tables after them are aligned.
std::uint64_t padding_bytes(std::uint64_t tokens) { return (tokens % 2) * sizeof(TokenId); }

bool is_intact(const File& file, const Heartbeat& heartbeat) {
  const std::uint64_t size = file.size();
  Footer footer;
  if (size < sizeof footer) return false;
  file.read_at(size - sizeof footer, std::as_writable_bytes(std::span(&footer, 1)));
  if (footer.magic != kMagic || footer.version != kStoreVersion) return false;
  std::uint64_t left = size - sizeof footer;
  for (const auto& [rows, width] : {std::pair{footer.tokens, sizeof(TokenId)},
                                    {padding_bytes(footer.tokens), 1},
                                    {footer.entries, sizeof(StoreEntry)},
                                    {footer.spans, sizeof(TokenSpan)},
                                    {footer.examples, sizeof(std::uint64_t)},
                                    {footer.summary_bytes, 1}}) {
    if (rows > left / width) return false;
    left -= rows * width;
  }
  Hasher hasher;
  for_each_piece(file, size - footer.checksum.size(), heartbeat,
                 [&](std::span<const std::byte> piece) { hasher.add(piece); });
  return std::ranges::equal(hasher.hex(), footer.checksum);
}

bool is_in_bounds(const StoreEntry& entry, const TokenStore& store, std::uint64_t spans_begin) {
  const auto& tables = store.tables();
  if (entry.length < 0 || entry.offset > tables.tokens.size() ||
      std::cmp_greater(entry.length, tables.tokens.size() - entry.offset) ||
      entry.second_type_start < 0 || entry.second_type_start > entry.length ||
      entry.spans_end < spans_begin || entry.spans_end > tables.spans.size() ||
      entry.label_name < StoreEntry::kNumericLabel ||
      entry.label_name >= std::ssize(store.summary().label_names))
    return false;
  std::int32_t first_allowed = 1;
  return std::ranges::all_of(tables.spans_of(entry), [&](TokenSpan span) {
    return std::exchange(first_allowed, span.end) <= span.begin && span.begin < span.end &&
           span.end <= entry.length;
  });
}

/// The checksum shows only that the file is as it was written, by whatever wrote it.
bool has_valid_indices(const TokenStore& store) {
  const auto& tables = store.tables();
  std::uint64_t end = 0;
  for (const StoreEntry& entry : tables.entries) {
    if (!is_in_bounds(entry, store, std::exchange(end, entry.spans_end))) return false;
  }
  end = 0;
  for (const std::uint64_t next : tables.example_ends) {
    if (next <= std::exchange(end, next)) return false;
  }
  return end == tables.entries.size();
}

/// Takes a table off the front of `bytes`.
template <class Row>
std::span<const Row> take_table(std::span<const std::byte>& bytes, std::uint64_t rows) {
  const std::span table(reinterpret_cast<const Row*>(bytes.data()), rows);
  bytes = bytes.subspan(table.size_bytes());
  return table;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoreSummary, skipped, label_names, notes, columns, class_names,
                                   fingerprint)

std::shared_ptr<const TokenStore> TokenStore::open(const fs::path& path,
                                                   const Heartbeat& heartbeat) {
  try {
    if (!is_intact(File::open(path), heartbeat)) return nullptr;
  } catch (const InputError&) {
    return nullptr;
  }
  try {
    auto store = std::make_shared<const TokenStore>(path);
    return has_valid_indices(*store) ? store : nullptr;
  } catch (const nlohmann::json::exception&) {
    return nullptr;
  }
}

TokenStore::TokenStore(const fs::path& path) : file_(path) {
  std::span<const std::byte> bytes = file_.bytes();
  Footer footer;
  std::memcpy(&footer, bytes.last(sizeof footer).data(), sizeof footer);
  tables_.tokens = take_table<TokenId>(bytes, footer.tokens);
  bytes = bytes.subspan(padding_bytes(footer.tokens));
  tables_.entries = take_table<StoreEntry>(bytes, footer.entries);
  tables_.spans = take_table<TokenSpan>(bytes, footer.spans);
  tables_.example_ends = take_table<std::uint64_t>(bytes, footer.examples);
  const std::span<const char> json = take_table<char>(bytes, footer.summary_bytes);
  // All its numbers are integers. Casting a float such as 1e30 to one would be undefined.
  const auto drop_floats = [](int, auto, const auto& value) { return !value.is_number_float(); };
  nlohmann::json::parse(json.begin(), json.end(), drop_floats).get_to(summary_);
}

StoreWriter::StoreWriter(const fs::path& path, const std::array<fs::path, 3>& spill_paths,
                         Heartbeat heartbeat)
    : file_(File::create(path)),
      entries_(File::create(spill_paths[0])),
      spans_(File::create(spill_paths[1])),
      example_ends_(File::create(spill_paths[2])),
      heartbeat_(std::move(heartbeat)) {}

// Checkpoints hold the fingerprint, so its value for a simple example must never change. It depends
// neither on the store's format nor on line numbers.
void StoreWriter::add_to_fingerprint(const StoreRows& rows) {
  token_hash_.add(std::as_bytes(std::span(rows.tokens)));
  const auto add = [this](std::initializer_list<std::int64_t> values) {
    entry_hash_.add(std::as_bytes(std::span(values)));
  };
  for (std::size_t example = 0; example < rows.example_ends.size(); ++example) {
    const std::span<const StoreEntry> entries = rows.entries_of(example);
    for (const StoreEntry& entry : entries) {
      const std::span<const TokenSpan> targets = rows.spans_of(entry);
      add({entry.length, targets.empty() ? entry.second_type_start : targets[0].begin,
           std::bit_cast<std::int64_t>(entry.group), std::bit_cast<std::int64_t>(entry.label),
           entry.label_name});
      if (rows.is_simple(example)) continue;
      add({std::ssize(entries), entry.second_type_start, std::ssize(targets)});
      entry_hash_.add(std::as_bytes(targets));
    }
  }
}

void StoreWriter::append(StoreRows rows) {
  add_to_fingerprint(rows);
  for (StoreEntry& entry : rows.entries) {
    entry.offset += token_count_;
    entry.spans_end += span_count_;
  }
  for (std::uint64_t& end : rows.example_ends) end += entry_count_;
  write(std::as_bytes(std::span(rows.tokens)));
  entries_.write(std::as_bytes(std::span(rows.entries)));
  spans_.write(std::as_bytes(std::span(rows.spans)));
  example_ends_.write(std::as_bytes(std::span(rows.example_ends)));
  token_count_ += rows.tokens.size();
  entry_count_ += rows.entries.size();
  span_count_ += rows.spans.size();
  example_count_ += rows.example_ends.size();
}

void StoreWriter::finish(StoreSummary summary) {
  Hasher fingerprint;
  fingerprint.add_field(token_hash_.hex()).add_field(entry_hash_.hex());
  for (const std::string& name : summary.label_names) fingerprint.add_field(name);
  summary.fingerprint = fingerprint.hex();

  write(std::vector<std::byte>(padding_bytes(token_count_)));
  for (const File* spill : {&entries_, &spans_, &example_ends_}) {
    for_each_piece(File::open(spill->path()), spill->size(), heartbeat_,
                   [&](std::span<const std::byte> piece) { write(piece); });
  }
  const std::string json = nlohmann::json(summary).dump();
  write(std::as_bytes(std::span(json)));
  const Footer footer{.tokens = token_count_,
                      .entries = entry_count_,
                      .spans = span_count_,
                      .examples = example_count_,
                      .summary_bytes = json.size()};
  write(std::as_bytes(std::span(&footer, 1)).first(offsetof(Footer, checksum)));
  file_.write(checksum_.hex());
  file_.sync();
}

void StoreWriter::write(std::span<const std::byte> bytes) {
  checksum_.add(bytes);
  file_.write(bytes);
}

}  // namespace lockstep::data
