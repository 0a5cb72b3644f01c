#pragma once

#include <string>

#include "values.h"

namespace lockstep {

/// One line of a job file or one flag, as the user wrote it.
struct Setting {
  enum class Shape {
    kScalar,  // A list key may still split it. No words means YAML null or a bare flag.
    kList,    // Taken item by item.
    kNested,
  };

  std::string name;
  Words words;
  Shape shape = Shape::kScalar;
  /// "job.yaml:7: ", or nothing for a flag. Messages start with it.
  std::string origin;
  /// A nested mapping, with its values' types.
  std::string json;

  [[nodiscard]] bool is_flag() const { return origin.empty(); }
  /// The key as messages name it: "job.yaml:7: seed" or "--seed".
  [[nodiscard]] std::string label() const { return (is_flag() ? "--" : origin) + name; }
};

}  // namespace lockstep
