#pragma once

#include <cstdint>
#include <span>

#include "batch_pipeline.h"
#include "recipe.h"
#include "record_reader.h"

namespace lockstep::data {

/// Tokenizes records of the recipe's file number `file`. Those with nothing to learn are counted
/// and left out. Safe to call from many threads.
TokenBatch encode_records(std::span<const Record> records, std::uint32_t file, const Recipe& recipe,
                          const Tokenizer& tokenizer);

}  // namespace lockstep::data
