#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "../formats/columns.h"
#include "../io/input_error.h"
#include "../strings/excerpt.h"
#include "../strings/number.h"
#include "../strings/unicode.h"
#include "column_words.h"
#include "label_advice.h"
#include "lockstep/base/hash.h"
#include "lockstep/data/detail/layouts.h"
#include "pair_encoding.h"

namespace lockstep::data {
namespace {

// A record's cells are the two texts, then these, where it has them.
constexpr std::size_t kLabelCell = 2;
constexpr std::size_t kGroupCell = 3;

constexpr std::array<std::array<std::string_view, 2>, 10> kUsualPairs = {{
    {"sentence1", "sentence2"},
    {"sentence_a", "sentence_b"},
    {"text1", "text2"},
    {"text_a", "text_b"},
    {"text", "text_pair"},
    {"question1", "question2"},
    {"question", "answer"},
    {"query", "passage"},
    {"query", "document"},
    {"premise", "hypothesis"},
}};

constexpr std::array kQueryWords = {"query", "queries", "question", "anchor", "prompt", "premise"};
constexpr std::array kAnswerWords = {"passage", "doc",      "answer",    "response",  "reply",
                                     "article", "positive", "candidate", "hypothesis"};

/// The columns of every usual pair that the file has.
Positions usual_pairs(const Names& names) {
  Positions positions;
  for (const auto& [first_name, second_name] : kUsualPairs) {
    const auto first = find_column(names, first_name);
    const auto second = find_column(names, second_name);
    if (first && second) positions.insert(positions.end(), {*first, *second});
  }
  return positions;
}

void infer_pair_columns(const PairSettings& settings, const Names& names, Guess guess,
                        FoundColumns& found) {
  // Pairs to score need no label, but a label or a group must not be mistaken for a text.
  const std::size_t cells = found.size();
  found.resize(kGroupCell + 1);
  if (!settings.group_column.empty()) found[kGroupCell] = find_column(names, settings.group_column);
  const std::string& label_column = settings.label_column;
  const Positions usual_labels = columns_among(names, kUsualLabels);
  found[kLabelCell] = label_column.empty() ? only(usual_labels) : find_column(names, label_column);
  if (settings.pair_columns.empty() || settings.pair_columns[0].empty()) {
    Positions pair = usual_pairs(names);
    if (pair.empty() && guess == Guess::kYes && usual_labels.size() < 2) {
      pair = spare_columns(names, found);
      // The query may be both the group and the first text.
      if (pair.size() < 2) pair = spare_columns(names, std::span(found).first(kGroupCell));
      if (pair.size() > 2) {
        std::erase_if(pair, [&](std::size_t i) {
          return find_column(settings.keep_columns, names[i]).has_value();
        });
      }
    }
    if (pair.size() == 2) std::ranges::copy(pair, found.begin());
  }
  if (label_column.empty() && usual_labels.empty() && guess == Guess::kYes) {
    found[kLabelCell] = only(spare_columns(names, found));
    if (!found[kLabelCell]) found[kLabelCell] = first_called(names, kRankingLabelNames);
  }
  found.resize(cells);
}

/// Above 0 for a name such as `search_query`, below 0 for one such as `doc_text`.
int leaning_to_first(std::string_view name) {
  const auto is_part = [&](const char* word) { return name.find(word) != std::string_view::npos; };
  const bool query = name == "q" || name == "qtext" || std::ranges::any_of(kQueryWords, is_part);
  return static_cast<int>(query) - static_cast<int>(std::ranges::any_of(kAnswerWords, is_part));
}

/// The query goes first, and so does `s1` before `s2`, and `a` before `b`.
void order_pair_by_name(const Names& names, FoundColumns& found) {
  if (!found[0] || !found[1]) return;
  const std::string first = fold(names[*found[0]]);
  const std::string second = fold(names[*found[1]]);
  const auto [in_first, in_second] = std::ranges::mismatch(first, second);
  const std::string ends =
      std::string(in_first, first.end()) + "," + std::string(in_second, second.end());
  const int lead = leaning_to_first(first) - leaning_to_first(second);
  if (lead < 0 || (lead == 0 && (ends == "2,1" || ends == "1,0" || ends == "b,a"))) {
    std::swap(found[0], found[1]);
  }
}

std::string explain_triplets(const Names& names) {
  const bool triplets =
      std::ranges::any_of(names, names_negatives) && columns_among(names, kUsualLabels).empty();
  return triplets ? fmt::format("there is no label; {}", kAdviceOnTriplets) : "";
}

/// The order of a pair matters, so a guessed one is always reported.
Names describe_pair_guesses(const Names& names, const FoundColumns& certain,
                            const FoundColumns& taken) {
  const auto name = [&](std::size_t cell) { return excerpt(names[*taken[cell]]); };
  Names notes;
  if (!certain[0])
    notes.push_back(fmt::format("pair_columns is not set; using {} and {}", name(0), name(1)));
  if (certain.size() > kLabelCell && !certain[kLabelCell])
    notes.push_back(fmt::format("label_column is not set; using {}", name(kLabelCell)));
  const Positions spare = spare_columns(names, taken);
  const auto negatives =
      std::ranges::find_if(spare, [&](std::size_t i) { return names_negatives(names[i]); });
  if (certain.size() > kLabelCell && negatives != spare.end()) {
    notes.push_back(fmt::format(
        "the rows are read as labelled pairs, without {}; if {} is a teacher's margin, set `loss: "
        "margin_mse`",
        excerpt(names[*negatives]), name(kLabelCell)));
  }
  return notes;
}

struct PairEncoder {
  const Tokenizer* tokenizer;
  std::int64_t max_length;
  bool strips;
  /// Otherwise every token has the first segment id.
  bool has_segments;

  EncodedExample operator()(const Record& record, const std::filesystem::path& file) const {
    const std::vector<std::string>& cells = record.cells;
    const bool labelled = cells.size() > kLabelCell;
    if (labelled && std::ranges::any_of(std::span(cells).first(kLabelCell + 1), is_blank))
      return {};

    const auto text = [&](std::string_view cell) { return strips ? strip(cell) : cell; };
    PairEncoding pair = tokenizer->encode_pair(text(cells[0]), text(cells[1]), max_length);
    if (!has_segments) pair.second_type_start = static_cast<std::int32_t>(pair.ids.size());
    EncodedExample example{.truncated = pair.cut};
    EncodedSequence& sequence = example.sequences.emplace_back(EncodedSequence{
        .tokens = std::move(pair.ids), .second_type_start = pair.second_type_start});
    if (!labelled) return example;

    read_label(sequence, record, kLabelCell);
    if (cells.size() > kGroupCell) {
      const std::string_view group = strip(cells[kGroupCell]);
      if (group.empty()) fail_at(file, record.line, "the cell of group_column is empty");
      example.group = hash64(group);
    }
    return example;
  }
};

Layout pair_layout(const PairSettings& settings, std::optional<std::int64_t> max_length) {
  const Names pair = settings.pair_columns.empty() ? Names(2) : settings.pair_columns;
  const auto infer_columns = [settings](const Names& names, Guess guess, FoundColumns& found) {
    infer_pair_columns(settings, names, guess, found);
  };
  const auto make_encoder = [max_length, settings](const EncoderContext& context) {
    const std::int64_t length = pair_max_length(max_length, context);
    // Version 1 stripped the texts, and had segments even where transformers passes none.
    const bool old = context.rules == DataRules::kVersion1;
    const PairEncoder encode{context.tokenizer, length, old,
                             old || context.tokenizer->passes_type_ids()};
    return Encoder{.encode = encode,
                   .fingerprint = fmt::format("{} {} {}\n{}\n{}", length, encode.has_segments,
                                              settings.label_column, settings.group_column,
                                              settings.keep_columns),
                   .max_length = length};
  };
  return {.columns = {{"pair_columns", pair.at(0)}, {"pair_columns", pair.at(1)}},
          .infer_columns = infer_columns,
          .describe_guesses = describe_pair_guesses,
          .make_encoder = make_encoder,
          .has_targets = false,
          .averages_tokens = false,
          .order_columns = pair[0].empty() ? order_pair_by_name : nullptr};
}

}  // namespace

std::int64_t pair_max_length(std::optional<std::int64_t> max_length,
                             const EncoderContext& context) {
  const std::int64_t specials = std::ssize(context.tokenizer->encode_pair("", "", {}).ids);
  return checked_max_length(max_length, specials + 2, context.model_limit);
}

void read_label(EncodedSequence& sequence, const Record& record, std::size_t cell) {
  const std::string_view label = strip(record.cells[cell]);
  if (const auto number = parse_number(label, record.decimal_commas)) {
    sequence.label = *number;
  } else {
    sequence.label_name = label;
  }
}

Layout labelled_pair_layout(const PairSettings& settings, std::optional<std::int64_t> max_length) {
  Layout layout = pair_layout(settings, max_length);
  layout.name = "labelled pair";
  layout.required = "a text or a label";
  layout.labels = {settings.label_range.at(0), settings.label_range.at(1)};
  layout.explain_unsuitable = explain_triplets;
  layout.columns.push_back({"label_column", settings.label_column});
  layout.splits_by_group = !settings.group_column.empty();
  if (layout.splits_by_group) layout.columns.push_back({"group_column", settings.group_column});
  return layout;
}

Layout unlabelled_pair_layout(const PairSettings& settings,
                              std::optional<std::int64_t> max_length) {
  Layout layout = pair_layout(settings, max_length);
  layout.name = "unlabelled pair";
  layout.keeps_every_row = true;
  return layout;
}

}  // namespace lockstep::data
