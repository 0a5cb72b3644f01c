#pragma once

#include <span>

#include "lockstep/data/corpus.h"
#include "store/source.h"

namespace lockstep::data {

/// Gives the corpus its classes and its three datasets: splits each training source, applies the
/// sample limits, and mixes the sources.
void add_datasets(Corpus& corpus, std::span<const Source> sources, const Job& job,
                  const CorpusOptions& options);

}  // namespace lockstep::data
