#pragma once

#include "lockstep/models/source.h"

namespace lockstep {

struct OutlinedSource {
  ModelSource source;
  /// Otherwise the `bytes` tokenizer stands in.
  bool has_tokenizer = true;
};

/// `open_model_source` without the weights, which need not exist. Its config keeps their dtype.
OutlinedSource outline_model_source(const ModelSettings& settings, const DataSettings& data,
                                    const Environment& environment, const Heartbeat& heartbeat);

}  // namespace lockstep
