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

/// Llama 2, Mistral and Gemma pass a whole text to the model as one word. It can still be split
/// where a run of "▁" starts, except after these bytes, which some merge joins to it: Gemma has
/// ">▁</". Empty where no such split is certain.
std::optional<std::string> bytes_joined_to_metaspace(const ModelData& data);

/// The model of `data.kind`, with a cache for the ids of frequent words.
Model make_model(const ModelData& data);

}  // namespace lockstep::text
