#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "../files/spec.h"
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

/// Appends the ids of one non-empty word. The ModelData that it was made from must outlive it.
using Model = std::function<void(std::string_view word, std::vector<TokenId>& ids)>;

Model make_bpe(const ModelData& data);
Model make_word_piece(const ModelData& data);
Model make_unigram(const ModelData& data);

/// U+2581, which stands for a space in SentencePiece vocabularies.
inline constexpr std::string_view kMetaspace = "▁";

/// Whether a token boundary always falls where a run of "▁" starts. Llama 2 and Mistral pass a
/// whole text to the model as one word; if this holds, it can still be split into words.
bool can_split_at_metaspace(const ModelData& data);

/// The model of `data.kind`, with a cache for the ids of frequent words.
Model make_model(const ModelData& data);

}  // namespace lockstep::text
