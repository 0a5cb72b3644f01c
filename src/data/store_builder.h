#pragma once

#include "recipe.h"
#include "token_store.h"

namespace lockstep::data {

/// Reads and tokenizes the recipe's files into `writer`. The result does not depend on the number
/// of threads.
StoreSummary fill_store(StoreWriter& writer, const Recipe& recipe, const Job& job,
                        const Tokenizer& tokenizer, const CorpusOptions& options);

}  // namespace lockstep::data
