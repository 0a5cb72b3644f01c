#pragma once

#include "lockstep/models/family.h"

namespace lockstep::families {

Family gpt2();
Family gpt_neo();
Family bert();
Family roberta();
Family xlm_roberta();
Family distilbert();
Family electra();

/// The body that BERT, RoBERTa and ELECTRA share, with its names under `prefix`.
Architecture describe_bert_body(const ModelConfig& config, const std::string& prefix);

/// The dropout keys of that body and its classifier.
std::vector<std::string> bert_dropout_keys();

/// Reads the hidden size and the head count, which must divide it.
void read_width(Architecture& model, const ModelConfig& config, const std::string& hidden_key,
                const std::string& heads_key);

}  // namespace lockstep::families
