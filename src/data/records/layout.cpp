#include "lockstep/data/detail/layout.h"

#include "lockstep/base/error.h"

namespace lockstep::data {

std::int64_t checked_max_length(std::optional<std::int64_t> max_length, std::int64_t least,
                                std::int64_t model_limit) {
  const std::int64_t length = max_length.value_or(model_limit);
  if (length > model_limit) {
    throw InputError("max_length: {} is more than the model takes; set it to {} or less", length,
                     model_limit);
  }
  if (length < least) {
    throw InputError("max_length: {} leaves no room for text; set it to {} or more", length, least);
  }
  return length;
}

}  // namespace lockstep::data
