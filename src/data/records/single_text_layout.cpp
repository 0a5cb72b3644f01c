#include <fmt/format.h>

#include <algorithm>

#include "../formats/columns.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "column_words.h"
#include "lockstep/data/detail/layouts.h"
#include "pair_encoding.h"

namespace lockstep::data {
namespace {

// The likelier names come first.
constexpr std::array kTextNames = {"text", "sentence", "content", "review"};
constexpr std::array kClassNames = {"label", "labels", "class", "category", "target", "sentiment"};

void infer_text_and_class(const TextSettings& text, const std::string& label_column,
                          const Names& names, Guess guess, FoundColumns& found) {
  // A text to score needs no class, but a class must not be mistaken for the text.
  const std::size_t cells = found.size();
  found.resize(2);
  found[1] =
      label_column.empty() ? first_called(names, kClassNames) : find_column(names, label_column);
  const auto only_one_left = [&] {
    Positions spare = spare_columns(names, found);
    std::erase_if(spare, [&](std::size_t i) { return names_ids(names[i]); });
    return only(spare);
  };
  if (text.text_column.empty()) {
    found[0] = first_called(names, kTextNames);
    if (!found[0] && guess == Guess::kYes) found[0] = only_one_left();
  }
  if (label_column.empty() && found[0] && !found[1] && guess == Guess::kYes)
    found[1] = only_one_left();
  found.resize(cells);
}

Names describe_text_and_class_guesses(const Names& names, const FoundColumns& certain,
                                      const FoundColumns& taken) {
  Names notes;
  for (std::size_t i = 0; i < certain.size(); ++i) {
    if (certain[i]) continue;
    notes.push_back(fmt::format("{} is not set; using {}", i == 0 ? "text_column" : "label_column",
                                excerpt(names[*taken[i]])));
  }
  return notes;
}

struct SingleTextEncoder {
  const Tokenizer* tokenizer;
  std::int64_t max_length;

  EncodedExample operator()(const Record& record, const std::filesystem::path& /*file*/) const {
    const bool labelled = record.cells.size() > 1;
    if (labelled && std::ranges::any_of(record.cells, is_blank)) return {};
    PairEncoding text = tokenizer->encode_single(record.cells[0], max_length);
    EncodedExample example{.truncated = text.cut};
    EncodedSequence& sequence =
        example.sequences.emplace_back(EncodedSequence{std::move(text.ids)});
    sequence.second_type_start = static_cast<std::int32_t>(sequence.tokens.size());
    if (labelled) read_label(sequence, record, 1);
    return example;
  }
};

}  // namespace

Layout single_text_layout(const TextSettings& text, const std::string& label_column,
                          bool labelled) {
  const auto infer = [=](const Names& names, Guess guess, FoundColumns& found) {
    infer_text_and_class(text, label_column, names, guess, found);
  };
  const auto make_encoder = [=](const EncoderContext& context) {
    const std::int64_t specials = std::ssize(context.tokenizer->encode_with_template(""));
    const std::int64_t length =
        checked_max_length(text.max_length, specials + 1, context.model_limit);
    return Encoder{.encode = SingleTextEncoder{context.tokenizer, length},
                   .fingerprint = fmt::format("{} {}", length, label_column),
                   .max_length = length};
  };
  Layout layout{.name = labelled ? "text and class" : "text to classify",
                .columns = {{"text_column", text.text_column}},
                .infer_columns = infer,
                .describe_guesses = describe_text_and_class_guesses,
                .make_encoder = make_encoder,
                .required = "a text or a label",
                .plain_text = labelled ? PlainText::kTable : PlainText::kLines,
                .has_targets = false,
                .averages_tokens = false,
                .keeps_every_row = !labelled,
                .has_classes = labelled};
  if (!labelled) return layout;
  layout.columns.push_back({"label_column", label_column});
  layout.labels.emplace();
  return layout;
}

}  // namespace lockstep::data
