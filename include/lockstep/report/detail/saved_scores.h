#pragma once

#include <string_view>

namespace lockstep {

/// Whether a key of summary.json is a score of the saved model.
inline bool is_saved_score(std::string_view key) {
  return key.starts_with("eval_") || key.starts_with("test_") || key.starts_with("train_");
}

}  // namespace lockstep
