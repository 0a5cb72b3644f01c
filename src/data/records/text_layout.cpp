#include <fmt/ranges.h>

#include <algorithm>

#include "../formats/columns.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/text/detail/special_tokens.h"

namespace lockstep::data {
namespace {

constexpr std::int64_t kDefaultBlockSize = 1024;

/// A record's tokens before truncation. Those before `first_target` are not predicted.
struct RecordTokens {
  std::vector<TokenId> ids;
  std::int64_t first_target = 0;
};

/// Gives the tokens of the joined text, and each special token that the text does not have itself.
struct JoinedText {
  const Tokenizer* tokenizer;
  std::vector<TokenId> start;
  /// What the post-processor appends, if anything, and EOS last.
  std::vector<TokenId> end;

  RecordTokens operator()(std::string_view prompt, std::string_view response) const {
    JoinedEncoding joined = tokenizer->encode_joined(prompt, response);
    std::vector<TokenId>& ids = joined.ids;
    const std::string text = std::string(prompt).append(response);
    const bool has_start = start.empty() || starts_with_token(*tokenizer, text, ids, start.front());
    const auto written = std::find_if(end.rbegin(), end.rend(), [&](TokenId token) {
      return ends_with_token(*tokenizer, text, ids, token);
    });
    ids.insert(ids.end(), written.base(), end.end());
    if (has_start) return {std::move(ids), joined.first_size};
    ids.insert(ids.begin(), start.begin(), start.end());
    return {std::move(ids), std::ssize(start) + joined.first_size};
  }
};

/// DataRules::kVersion1. It tokenizes the texts apart, and adds BOS and EOS whatever they hold.
struct SeparateTexts {
  const Tokenizer* tokenizer;
  std::optional<TokenId> bos;
  TokenId eos;

  RecordTokens operator()(std::string_view prompt, std::string_view response) const {
    RecordTokens tokens{tokenizer->encode(prompt)};
    if (bos) tokens.ids.insert(tokens.ids.begin(), *bos);
    tokens.first_target = std::ssize(tokens.ids);
    std::ranges::copy(tokenizer->encode(response), std::back_inserter(tokens.ids));
    tokens.ids.push_back(eos);
    return tokens;
  }
};

/// A record's last cell is the text to learn. Any cell before it is a prompt.
struct TextEncoder {
  std::function<RecordTokens(std::string_view prompt, std::string_view response)> tokenize;
  /// Unset for records that are concatenated into blocks.
  std::optional<std::int64_t> max_length;

  EncodedExample operator()(const Record& record, const std::filesystem::path& /*file*/) const {
    if (is_blank(record.cells.back())) return {};
    const bool has_prompt = record.cells.size() > 1;
    auto [tokens, context] =
        tokenize(has_prompt ? record.cells.front() : std::string_view(), record.cells.back());

    EncodedExample example{.truncated = max_length && std::ssize(tokens) > *max_length};
    if (example.truncated) tokens.resize(*max_length);
    const auto first_target = std::max(1, static_cast<std::int32_t>(context));
    const auto length = static_cast<std::int32_t>(tokens.size());
    if (first_target < length) {
      example.sequences.push_back({std::move(tokens), {{first_target, length}}});
    } else if (has_prompt && length == max_length) {
      example.skip_reason = fmt::format("the prompt alone fills max_length ({})", *max_length);
    }
    return example;
  }
};

Encoder choose_lengths(const TextSettings& settings, const EncoderContext& context) {
  const std::int64_t max_length = checked_max_length(settings.max_length, 2, context.model_limit);
  if (!settings.block_size) {
    return {.max_length = context.is_stream ? std::min(kDefaultBlockSize, max_length) : max_length,
            .blocks = context.is_stream};
  }
  Encoder encoder{.max_length = std::min(*settings.block_size, context.model_limit),
                  .blocks = true};
  if (encoder.max_length < *settings.block_size) {
    encoder.warnings = {fmt::format("block_size {} is more than the model takes; using {}",
                                    *settings.block_size, encoder.max_length)};
  }
  return encoder;
}

std::vector<TokenId> checked_start_tokens(const Tokenizer& tokenizer, bool force_bos) {
  std::vector<TokenId> start = start_tokens(tokenizer, force_bos);
  const auto bos = tokenizer.token(TokenRole::kBos);
  if (force_bos && bos && start.front() != *bos) {
    throw InputError(
        "bos_token: this tokenizer starts every text with its CLS token, and the saved one would "
        "too; remove bos_token, or set it to that token");
  }
  return start;
}

Encoder make_text_encoder(const TextSettings& settings, bool force_bos,
                          const EncoderContext& context) {
  Encoder encoder = choose_lengths(settings, context);
  const Tokenizer& tokenizer = *context.tokenizer;
  const bool is_version_1 = context.rules == DataRules::kVersion1;
  const auto start =
      is_version_1 ? std::vector<TokenId>() : checked_start_tokens(tokenizer, force_bos);
  if (context.is_stream) {
    if (!start.empty()) encoder.block_start = start.front();
    return encoder;
  }
  const auto eos = tokenizer.token(TokenRole::kEos);
  if (!eos) throw InputError("the tokenizer has no token to end a record with; set eos_token");
  // Blocks are cut when the store is read, so their size is not part of it.
  const auto max_length = encoder.blocks ? std::nullopt : std::optional(encoder.max_length);
  if (is_version_1) {
    const auto bos =
        force_bos || tokenizer.adds_bos() ? tokenizer.token(TokenRole::kBos) : std::nullopt;
    encoder.encode = TextEncoder{SeparateTexts{&tokenizer, bos, *eos}, max_length};
    encoder.fingerprint = fmt::format("{} {} {}", bos.value_or(-1), *eos, max_length.value_or(-1));
    return encoder;
  }
  std::vector<TokenId> end = tokenizer.template_tokens().after;
  if (end.empty() || end.back() != *eos) end.push_back(*eos);
  encoder.fingerprint = fmt::format("joined {} {} {}", start, end, max_length.value_or(-1));
  encoder.encode = TextEncoder{JoinedText{&tokenizer, start, std::move(end)}, max_length};
  return encoder;
}

void infer_text_column(const Names& names, Guess guess, FoundColumns& found) {
  found[0] = infer_single_column(names, "text", guess);
}

/// The "name" of a lone column may really be the first text of a file with no header.
Names describe_text_guess(const Names& names, const FoundColumns& certain,
                          const FoundColumns& taken) {
  const std::string& name = names[*taken[0]];
  if (certain[0] || name.find(' ') == std::string::npos) return {};
  return {fmt::format("{} is taken for the column's name; if it is a text, set column_names",
                      excerpt(name))};
}

}  // namespace

Layout text_layout(const TextSettings& settings, bool force_bos) {
  const auto make_encoder = [settings, force_bos](const EncoderContext& context) {
    return make_text_encoder(settings, force_bos, context);
  };
  if (!settings.prompt_column.empty()) {
    return {
        .name = "prompt and response",
        .columns = {{"prompt_column", settings.prompt_column},
                    {"response_column", settings.response_column}},
        .make_encoder = make_encoder,
        .required = "a text to learn: its response is blank, or its prompt alone fills max_length"};
  }
  return {.name = "text",
          .columns = {{"text_column", settings.text_column}},
          .infer_columns = settings.text_column.empty() ? infer_text_column : nullptr,
          .describe_guesses = describe_text_guess,
          .make_encoder = make_encoder,
          .plain_text = settings.line_by_line ? PlainText::kLines : PlainText::kStream};
}

}  // namespace lockstep::data
