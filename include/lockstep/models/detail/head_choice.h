#pragma once

#include "lockstep/models/source.h"

namespace lockstep {

/// The head that the source's weights were saved with, as far as its files say.
HeadKind stored_head(const ModelSource& source);

/// Gives a decoder the classifier of transformers' `...ForSequenceClassification` in place of its
/// token head. For training, one with no padding token gets one, since transformers cannot
/// score a batch without one.
void give_decoder_a_classifier(ModelSource& source, bool trains);

}  // namespace lockstep
