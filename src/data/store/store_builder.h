#pragma once

#include "store_spec.h"
#include "token_store.h"

namespace lockstep::data {

/// Sets each file's digest.
void hash_files(StoreSpec& spec, const Heartbeat& heartbeat);

/// Reads and tokenizes the spec's files into `writer`. The result does not depend on the number of
/// threads. Throws FileChanged for a file whose bytes are not those of its digest.
StoreSummary fill_store(StoreWriter& writer, const StoreSpec& spec, const Tokenizer& tokenizer,
                        const CorpusOptions& options);

/// The `columns` of the summary that `fill_store` would give, without tokenizing.
Names first_columns(const StoreSpec& spec, const Heartbeat& heartbeat);

}  // namespace lockstep::data
