// Opens the preamble as a token store, with the checksum that it would need, and walks its tables.

#include "data/store/token_store.h"
#include "fuzz_input.h"

namespace lockstep::testing {
namespace {

void open_store(const FuzzInput& input) {
  const std::string checksum = Hasher().add(std::as_bytes(std::span(input.preamble))).hex();
  const auto store = data::TokenStore::open(
      input.folder.write("a.tokens", std::string(input.preamble) + checksum), no_heartbeat);
  if (!store) return;
  const auto& tables = store->tables();
  Hasher everything;
  for (std::size_t example = 0; example < tables.example_ends.size(); ++example) {
    everything.add_field(tables.is_simple(example) ? "simple" : "");
    for (const data::StoreEntry& entry : tables.entries_of(example)) {
      const std::span<const TokenId> tokens = tables.tokens.subspan(entry.offset, entry.length);
      everything.add(std::as_bytes(tokens.first(entry.second_type_start)));
      for (const TokenSpan span : tables.spans_of(entry))
        everything.add(std::as_bytes(tokens.subspan(span.begin, span.size())));
      if (entry.label_name >= 0)
        everything.add_field(store->summary().label_names.at(entry.label_name));
    }
  }
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::open_store);
}
