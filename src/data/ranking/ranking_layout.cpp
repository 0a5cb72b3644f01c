#include <fmt/ranges.h>

#include <algorithm>

#include "../io/input_error.h"
#include "../records/pair_encoding.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "list_cells.h"
#include "lockstep/base/hash.h"
#include "lockstep/data/detail/layouts.h"
#include "ranked_lists.h"
#include "ranking_columns.h"

namespace lockstep::data {
namespace {

struct LabelledTexts {
  RecordKind kind;
  Names texts;
  std::vector<double> labels;
};

class RankingEncoder {
 public:
  RankingEncoder(const Tokenizer& tokenizer, const PairSettings& settings, PairLoss loss,
                 const RankingColumns& columns, bool needs_teacher)
      : tokenizer_(&tokenizer),
        needs_teacher_(needs_teacher),
        loss_(loss),
        range_{settings.label_range.at(0), settings.label_range.at(1)},
        label_cell_(columns.label_cell()),
        first_negative_cell_(columns.first_negative_cell()) {}

  EncodedExample operator()(const Record& record, const std::filesystem::path& file) const try {
    const std::string& query = record.cells[kQueryCell];
    if (record.is_nested(kQueryCell)) {
      throw InputError(
          "the query must be one text, not {}{}", excerpt(query),
          query.starts_with("{\"0\"") ? "; save the file with to_json(orient='records')" : "");
    }
    const LabelledTexts documents = read(record);
    EncodedExample example{.group = group_of(record)};
    example.sequences.push_back(
        {.tokens = tokenizer_->encode(query), .label = static_cast<double>(documents.kind)});
    for (std::size_t i = 0; i < documents.texts.size(); ++i) {
      if (is_blank(documents.texts[i])) continue;
      example.sequences.push_back(
          {.tokens = tokenizer_->encode(documents.texts[i]), .label = documents.labels[i]});
    }
    if (loss_ == PairLoss::kLambda &&
        std::ranges::any_of(documents.labels, [](double x) { return x < 0; }))
      example.doubts.insert(
          "have labels below 0, which lambda takes as 0; set label_range to their scale");
    const bool lost_positive =
        documents.kind == RecordKind::kTeacherScores && is_blank(documents.texts[0]);
    if (is_blank(query) || example.sequences.size() == 1 || lost_positive) return {};
    return example;
  } catch (const InputError& error) {
    fail_at(file, record.line, "{}", error.what());
  }

 private:
  [[nodiscard]] std::uint64_t group_of(const Record& record) const {
    const bool named = label_cell_ > kRankingGroupCell;
    const std::string_view group = strip(record.cells[named ? kRankingGroupCell : kQueryCell]);
    if (named && group.empty()) throw InputError("the cell of group_column is empty");
    return hash64(group);
  }

  [[nodiscard]] LabelledTexts read(const Record& record) const {
    const bool has_label = !is_blank(record.cells[label_cell_]);
    if (has_negatives(record, first_negative_cell_)) return read_positives_and_negatives(record);
    // In a file with labels, a row that lacks its own is no positive.
    if (!has_label && !record.lacks_column(label_cell_)) return {RecordKind::kPair};
    if (!has_label) return read_positives_and_negatives(record);

    const bool is_list = holds_list(record, label_cell_);
    LabelledTexts list{is_list ? RecordKind::kList : RecordKind::kPair,
                       texts_in(record, kDocumentsCell), labels_in(record, label_cell_)};
    if (loss_ == PairLoss::kMarginMse) {
      if (!is_list && needs_teacher_)
        throw InputError("margin_mse needs a negative beside each positive; set negative_columns");
      if (list.labels.size() == list.texts.size()) return list;
      list.kind = RecordKind::kTeacherScores;
      list.labels = teacher_scores(std::move(list.labels), list.texts.size());
      return list;
    }
    if (list.labels.size() != list.texts.size())
      throw InputError("there are {} document(s), but {} label(s)", list.texts.size(),
                       list.labels.size());
    for (double& label : list.labels) label = rescaled(label);
    return list;
  }

  [[nodiscard]] LabelledTexts read_positives_and_negatives(const Record& record) const {
    LabelledTexts list{RecordKind::kPositivesAndNegatives, texts_in(record, kDocumentsCell)};
    const std::size_t positives = list.texts.size();
    if (std::ranges::all_of(list.texts, is_blank)) return {list.kind};
    for (std::size_t cell = first_negative_cell_; cell < record.cells.size(); ++cell)
      std::ranges::move(texts_in(record, cell), std::back_inserter(list.texts));
    list.labels.assign(positives, 1);
    list.labels.resize(list.texts.size(), 0);
    const bool lacks_teacher = record.lacks_column(label_cell_);
    if (loss_ != PairLoss::kMarginMse || (lacks_teacher && !needs_teacher_)) {
      // A list of candidates may hold the positives too.
      const auto own = std::span(list.texts).first(positives);
      for (std::string& text : std::span(list.texts).subspan(positives)) {
        if (std::ranges::find(own, text) != own.end()) text.clear();
      }
      return list;
    }
    if (positives > 1) throw InputError("margin_mse needs one positive, not {}", positives);
    if (lacks_teacher) {
      throw InputError(
          "margin_mse needs a teacher's margins or scores, all in one column; set label_column to "
          "it");
    }
    if (is_blank(record.cells[label_cell_])) return {list.kind};
    list.kind = RecordKind::kTeacherScores;
    list.labels = teacher_scores(labels_in(record, label_cell_), list.texts.size());
    return list;
  }

  /// The positive's comes first. Margins become scores by giving it 0.
  static std::vector<double> teacher_scores(std::vector<double> labels, std::size_t documents) {
    if (labels.size() == documents) return labels;
    if (labels.size() + 1 != documents) {
      throw InputError(
          "margin_mse needs a margin for each negative, or a score for each of the {} "
          "document(s), but there are {} label(s)",
          documents, labels.size());
    }
    for (double& label : labels) label = -label;
    labels.insert(labels.begin(), 0);
    return labels;
  }

  /// A ranking loss takes grades as they are, unless the job gives their range.
  [[nodiscard]] double rescaled(double label) const {
    constexpr double kHighestGrade = 100;  // fp32 holds 2 to the power of it.
    const bool is_default = range_.low == LabelRange().low && range_.high == LabelRange().high;
    if (!is_default || !is_ranking_loss(loss_)) {
      if (label >= range_.low && label <= range_.high)
        return (label - range_.low) / (range_.high - range_.low);
      throw InputError(
          "the label {} is outside label_range [{}, {}]; correct it, or set label_range to the "
          "labels' scale",
          label, range_.low, range_.high);
    }
    if (loss_ == PairLoss::kLambda && label > kHighestGrade) {
      throw InputError(
          "the label {} is too high for lambda, whose gain is 2 to the power of it; set "
          "label_range to the labels' scale",
          label);
    }
    return label;
  }

  const Tokenizer* tokenizer_;
  /// Evaluation does without one.
  bool needs_teacher_;
  PairLoss loss_;
  LabelRange range_;
  std::size_t label_cell_, first_negative_cell_;
};

}  // namespace

Layout ranking_layout(const PairSettings& settings, PairLoss loss,
                      std::optional<std::int64_t> max_length,
                      std::optional<std::int64_t> largest_step) {
  const bool by_position =
      settings.loss == PairLoss::kMultipleNegatives || settings.loss == PairLoss::kMarginMse;
  const RankingColumns columns(settings, by_position);
  Layout layout = columns.layout();
  layout.name = "ranking";
  layout.required = "a query, a document or a label";
  layout.has_targets = layout.averages_tokens = false;
  layout.splits_by_group = true;
  layout.make_encoder = [=](const EncoderContext& context) {
    const Tokenizer& tokenizer = *context.tokenizer;
    const std::int64_t length = pair_max_length(max_length, context);
    const ListSettings lists{loss, settings.num_negatives, largest_step,
                             tokenizer.pair_joiner(length), tokenizer.passes_type_ids()};
    const bool needs_teacher = loss == PairLoss::kMarginMse && context.is_training;
    return Encoder{
        .encode = RankingEncoder(tokenizer, settings, loss, columns, needs_teacher),
        .fingerprint =
            fmt::format("{} {} {} {} {} {}", fmt::underlying(loss), by_position, needs_teacher,
                        settings.label_range, settings.negative_columns, settings.label_column),
        .max_length = length,
        .assemble = [lists](std::shared_ptr<const Dataset> records,
                            std::optional<std::int64_t> limit, const Heartbeat& heartbeat) {
          return make_ranked_lists(std::move(records), lists, limit, heartbeat);
        }};
  };
  return layout;
}

}  // namespace lockstep::data
