#pragma once

#include <array>

namespace lockstep {

/// The names under which a model folder has a SentencePiece model. These are never read, only saved
/// again for tools such as llama.cpp's converter.
inline constexpr std::array kSentencePieceFiles = {"tokenizer.model", "sentencepiece.bpe.model",
                                                   "spiece.model"};

}  // namespace lockstep
