#pragma once

#include "labels.h"

// The classes of a layout whose labels are always classes. Each has a name, a number's being its
// digits.

namespace lockstep::data {

/// Refuses sources whose files give one number to different classes.
void require_same_class_numbering(std::span<const Source> sources);

/// The model's classes if they have every label of the training files, or if there are none of
/// those. Otherwise the files' labels, sorted.
Names find_classes(std::span<const Source> sources, const CorpusOptions& options);

/// Names the line of the first label that is not among the classes.
LabelMap map_classes(const Source& source, const Names& classes);

}  // namespace lockstep::data
