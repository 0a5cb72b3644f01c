#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "cursor.h"

namespace lockstep {

/// An inert description of a pickled object: calls are recorded, never made.
struct Pickled {
  enum class Kind {
    kOther,  // None, floats and huge integers: nothing here needs their values.
    kInteger,
    kText,
    kSequence,
    kDictionary,    // `items` holds keys and values in turn.
    kGlobal,        // `text` is its name, without the module.
    kCall,          // `items` holds the global and its arguments' tuple.
    kPersistentId,  // `items` holds the id.
  };

  Kind kind = Kind::kOther;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<const Pickled*> items;

  /// Returns this object. Throws FormatError unless it is of the expected kind.
  [[nodiscard]] const Pickled& as(Kind expected) const;
  /// Throws FormatError if `index` is out of range.
  [[nodiscard]] const Pickled& at(std::size_t index) const;
};

/// One pickle of protocol 2 to 5 that names only tensors and containers. Its strings are views into
/// the input. Throws FormatError.
class Pickle {
 public:
  /// Leaves the cursor after the pickle.
  explicit Pickle(Cursor& input);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const Pickled& root() const { return *root_; }

 private:
  // Flat ownership, so that cycles and deep nesting are harmless.
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

}  // namespace lockstep
