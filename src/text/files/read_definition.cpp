#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "../pipeline/byte_level.h"
#include "../pipeline/post_processor.h"
#include "definition.h"
#include "lockstep/base/detail/sentencepiece_files.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "model_files.h"
#include "qwen2_steps.h"
#include "settings.h"

namespace lockstep::text {
namespace {

using Json = nlohmann::json;

Spec byte_level(bool add_prefix_space) {
  return Spec::built_in({{"type", "ByteLevel"},
                         {"add_prefix_space", add_prefix_space},
                         {"trim_offsets", true},
                         {"use_regex", true}});
}

void set_byte_level_steps(Definition& definition, bool add_prefix_space) {
  definition.model.settings = Spec::built_in({{"type", "BPE"}});
  definition.pre_tokenizer = byte_level(add_prefix_space);
  definition.post_processor = definition.decoder = byte_level(true);
}

/// `[content, id]` of a required special token, such as `cls_token`.
Json named_id(const Definition& definition, const std::string& key) {
  const auto token = definition.named_tokens.find(key);
  if (token == definition.named_tokens.end()) definition.config[key].fail("expected a token");
  return {token->second, *definition.added_tokens.find(token->second)};
}

Spec cls_and_sep(const Definition& definition, const std::string& type) {
  Json processor = {{"type", type},
                    {"cls", named_id(definition, "cls_token")},
                    {"sep", named_id(definition, "sep_token")}};
  // Without these two keys, `tokenizers` parses it as BertProcessing.
  if (type == "RobertaProcessing") {
    processor.update({{"trim_offsets", true}, {"add_prefix_space", false}});
  }
  return Spec::built_in(std::move(processor));
}

/// GPT-2's post-processor when `add_bos_token` or `add_eos_token` is set.
Spec bos_and_eos(const Definition& definition, bool add_bos, bool add_eos) {
  using Kind = TemplateItem::Kind;
  PostProcessor processor;
  for (const bool second : {false, true}) {
    const auto add_token = [&](const std::string& key) {
      processor.pair.push_back({.id = named_id(definition, key)[1], .second_type = second});
    };
    if (add_bos) add_token("bos_token");
    processor.pair.push_back(
        {.kind = second ? Kind::kSequenceB : Kind::kSequenceA, .second_type = second});
    if (add_eos) add_token("eos_token");
    if (!second) processor.single = processor.pair;
  }
  return write_post_processor(processor, [&](TokenId id) { return definition.text_of(id); });
}

void refuse_other_class(const Settings& settings, const fs::path& folder) {
  constexpr std::array kNeedJson = {Family::kOther, Family::kLlama, Family::kGptNeox,
                                    Family::kGemma};
  if (std::ranges::count(kNeedJson, settings.family()) == 0) return;
  throw InputError("{}: the tokenizer class {} is only supported with a tokenizer.json",
                   folder.string(), settings.config()["tokenizer_class"].text_or("in config.json"));
}

Definition from_vocab_and_merges(const fs::path& folder) {
  const Settings settings(folder, Family::kGpt2);
  refuse_other_class(settings, folder);
  const Spec& config = settings.config();
  Definition definition;
  definition.model.vocabulary = read_vocab_json(folder / "vocab.json");
  definition.model.merges = read_merges_txt(folder / "merges.txt", definition.model.vocabulary);
  const bool add_prefix_space = config["add_prefix_space"].flag_or(false);
  set_byte_level_steps(definition, add_prefix_space);
  if (settings.family() == Family::kQwen2) set_qwen2_steps(definition, add_prefix_space);
  settings.apply(definition);
  const bool add_bos = config["add_bos_token"].flag_or(false);
  const bool add_eos = config["add_eos_token"].flag_or(false);
  if (settings.family() == Family::kRoberta) {
    definition.post_processor = cls_and_sep(definition, "RobertaProcessing");
  } else if (add_bos || add_eos) {
    definition.post_processor = bos_and_eos(definition, add_bos, add_eos);
  }
  return definition;
}

Definition from_vocab_txt(const fs::path& folder) {
  const Settings settings(folder, Family::kBert);
  refuse_other_class(settings, folder);
  const Spec& config = settings.config();
  Definition definition;
  definition.model.kind = ModelKind::kWordPiece;
  definition.model.vocabulary = read_vocab_txt(folder / "vocab.txt");
  settings.apply(definition);
  const bool lowercase = config["do_lower_case"].flag_or(true);
  definition.model.settings = Spec({{"type", "WordPiece"},
                                    {"unk_token", named_id(definition, "unk_token")[0]},
                                    {"continuing_subword_prefix", "##"},
                                    {"max_input_chars_per_word", 100}},
                                   (folder / "vocab.txt").string());
  definition.normalizer =
      Spec::built_in({{"type", "BertNormalizer"},
                      {"clean_text", true},
                      {"handle_chinese_chars", config["tokenize_chinese_chars"].flag_or(true)},
                      {"strip_accents", config["strip_accents"].flag_or(lowercase)},
                      {"lowercase", lowercase}});
  definition.pre_tokenizer = Spec::built_in({{"type", "BertPreTokenizer"}});
  definition.post_processor = cls_and_sep(definition, "BertProcessing");
  definition.decoder = Spec::built_in({{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}});
  return definition;
}

void warn_if_contradicted(const Spec& step, const std::string& step_key, const Spec& config,
                          const std::string& config_key) {
  if (step[step_key].is_null() || config[config_key].is_null()) return;
  if (step[step_key].json() == config[config_key].json()) return;
  spdlog::warn(
      "tokenizer.json has {} {}, but tokenizer_config.json has {} {}. Following tokenizer.json; "
      "AutoTokenizer may follow the other.",
      step_key, step[step_key].dump(), config_key, config[config_key].dump());
}

Definition from_tokenizer_json(const fs::path& folder) {
  Definition definition;
  const Spec file = read_tokenizer_json(folder / "tokenizer.json", definition.model);
  definition.normalizer = file["normalizer"];
  definition.pre_tokenizer = file["pre_tokenizer"];
  definition.post_processor = file["post_processor"];
  definition.decoder = file["decoder"];
  for (const Spec& token : file["added_tokens"].items()) {
    add_listed_token(definition, read_added_token(token), token["id"].index());
  }
  // If no config names the class, infer it from the special tokens that tokenizer.json has.
  const auto has = [&](const char* token) { return definition.added_tokens.find(token); };
  Family guess = has("<|endoftext|>") ? Family::kGpt2 : Family::kOther;
  if (has("<s>") && has("</s>") && has("<unk>")) guess = Family::kLlama;
  if (has("[CLS]") && has("[MASK]")) guess = Family::kBert;
  if (has("<s>") && has("<mask>")) guess = Family::kRoberta;
  Settings(folder, guess).apply(definition);
  const Spec& config = definition.config;
  warn_if_contradicted(definition.normalizer, "lowercase", config, "do_lower_case");
  warn_if_contradicted(definition.pre_tokenizer, "add_prefix_space", config, "add_prefix_space");
  return definition;
}

Definition from_any_format(const fs::path& folder) {
  if (fs::exists(folder / "tokenizer.json")) return from_tokenizer_json(folder);
  if (fs::exists(folder / "vocab.json")) return from_vocab_and_merges(folder);
  if (fs::exists(folder / "vocab.txt")) return from_vocab_txt(folder);
  std::vector unread(kSentencePieceFiles.begin(), kSentencePieceFiles.end());
  unread.push_back("tekken.json");
  for (const char* file : unread) {
    if (!fs::exists(folder / file)) continue;
    throw InputError(
        "{0} has its tokenizer only as {1}, which is not read. Write a tokenizer.json beside it:\n"
        "  pip install transformers sentencepiece protobuf tiktoken\n"
        "  python -c \"import sys, transformers as t; "
        "t.AutoTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[1])\" '{0}'",
        folder.string(), file);
  }
  throw InputError(
      "{} has no tokenizer.json, vocab.json with merges.txt, or vocab.txt; set tokenizer_name to a "
      "model that has one",
      folder.string());
}

void warn_of_unsupported_settings(const Spec& config) {
  const auto warn = [&](const std::string& key, std::string_view instead) {
    spdlog::warn("tokenizer_config.json has {} {}, which is neither used nor saved: {}.", key,
                 config[key].dump(), instead);
  };
  if (config["split_special_tokens"].flag_or(false)) {
    warn("split_special_tokens", "a special token in a text stays one token");
  }
  if (config["truncation_side"].text_or("right") != "right") {
    warn("truncation_side", "a long text loses its end");
  }
}

}  // namespace

Definition read_definition(const fs::path& folder) {
  Definition definition = from_any_format(folder);
  warn_of_unsupported_settings(definition.config);
  definition.sentencepiece_files = read_sentencepiece_files(folder);
  return definition;
}

Definition bytes_definition() {
  constexpr TokenId kBytes = 256;
  const std::string end_token = "<|endoftext|>";
  Definition definition;
  definition.model.vocabulary = Vocabulary(kBytes);
  for (TokenId byte = 0; byte < kBytes; ++byte) {
    std::string character;
    append_byte_level_chars(character, std::string(1, static_cast<char>(byte)));
    std::ignore = definition.model.vocabulary.add(character, byte);
  }
  set_byte_level_steps(definition, false);
  definition.added_tokens.add({.content = end_token}, definition.model);
  definition.named_tokens = {{"bos_token", end_token}, {"eos_token", end_token}};
  return definition;
}

}  // namespace lockstep::text
