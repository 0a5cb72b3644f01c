#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "../models/model.h"
#include "spec.h"

// Readers of a tokenizer's files. The large ones fill a model's tables without building a JSON
// tree.
namespace lockstep::text {

/// A UTF-8 file of at most `max_bytes`, without its byte-order mark.
std::string read_text(const std::filesystem::path& path, std::size_t max_bytes);

/// A JSON file of settings, or null if there is none.
Spec read_if_present(const std::filesystem::path& path);

/// Fills `model`, and returns the file without the model's tables.
Spec read_tokenizer_json(const std::filesystem::path& path, ModelData& model);

Vocabulary read_vocab_json(const std::filesystem::path& path);
Vocabulary read_vocab_txt(const std::filesystem::path& path);
std::vector<Merge> read_merges_txt(const std::filesystem::path& path, const Vocabulary& vocabulary);

/// By name, the bytes of the SentencePiece models in `folder`.
std::map<std::string, std::string> read_sentencepiece_files(const std::filesystem::path& folder);

}  // namespace lockstep::text
