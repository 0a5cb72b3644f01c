#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "spec.h"
#include "vocabulary.h"

namespace lockstep::text {

enum class ModelKind { kBpe, kWordPiece, kUnigram };

struct Merge {
  TokenId left;
  TokenId right;
  TokenId merged;
};

/// The `model` of a `tokenizer.json`, with its large tables taken out of the JSON.
struct ModelData {
  ModelKind kind = ModelKind::kBpe;
  Spec settings;
  Vocabulary vocabulary;
  std::vector<Merge> merges;   // BPE, by rank.
  std::vector<double> scores;  // Unigram, by id.
};

/// Appends the ids of one word, which is not empty. It refers to the data that it was made from.
using Model = std::function<void(std::string_view word, std::vector<TokenId>& ids)>;

Model make_bpe(const ModelData& data);
Model make_word_piece(const ModelData& data);
Model make_unigram(const ModelData& data);

/// What SentencePiece vocabularies put for a space.
inline constexpr std::string_view kSpaceMark = "▁";

/// Whether the model's tokens always end where a run of kSpaceMark starts. Llama 2 and Mistral hand
/// the model a whole text as one word, and this lets it be split all the same.
bool parts_before_space_marks(const ModelData& data);

/// The model of `data.kind`, which remembers the ids of frequent words.
Model make_model(const ModelData& data);

}  // namespace lockstep::text
