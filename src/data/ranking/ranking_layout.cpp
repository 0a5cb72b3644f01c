#include <fmt/ranges.h>

#include <algorithm>

#include "../io/input_error.h"
#include "../records/pair_encoding.h"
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
                 const RankingColumns& columns)
      : tokenizer_(&tokenizer),
        loss_(loss),
        range_{settings.label_range.at(0), settings.label_range.at(1)},
        label_cell_(columns.label_cell()),
        first_negative_cell_(columns.first_negative_cell()) {}

  EncodedExample operator()(const Record& record, const std::filesystem::path& file) const try {
    const std::string& query = record.cells[kQueryCell];
    if (record.is_nested(kQueryCell)) throw InputError("the query must be one text, not a list");
    const LabelledTexts documents = read(record);
    EncodedExample example{.group = group_of(record)};
    example.sequences.push_back(
        {.tokens = tokenizer_->encode(query), .label = static_cast<double>(documents.kind)});
    for (std::size_t i = 0; i < documents.texts.size(); ++i) {
      if (is_blank(documents.texts[i])) continue;
      example.sequences.push_back(
          {.tokens = tokenizer_->encode(documents.texts[i]), .label = documents.labels[i]});
    }
    const bool lost_positive =
        loss_ == PairLoss::kMarginMse && !documents.texts.empty() && is_blank(documents.texts[0]);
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
    if (record.cells.size() > first_negative_cell_) return read_positives_and_negatives(record);
    // In a file with labels, a row that lacks its own is no positive.
    if (!has_label && !record.lacks_column(label_cell_)) return {RecordKind::kPair};
    if (!has_label) return read_positives_and_negatives(record);

    const bool is_list = holds_list(record, label_cell_);
    LabelledTexts list{is_list ? RecordKind::kList : RecordKind::kPair,
                       texts_in(record, kDocumentsCell), labels_in(record, label_cell_)};
    if (loss_ == PairLoss::kMarginMse) {
      if (!is_list) throw InputError("margin_mse needs a negative beside each positive");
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
    if (loss_ != PairLoss::kMarginMse) return list;
    if (positives > 1) throw InputError("margin_mse needs one positive, not {}", positives);
    if (is_blank(record.cells[label_cell_]))
      throw InputError("margin_mse needs a teacher's margins or scores; set label_column to them");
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
    return Encoder{
        .encode = RankingEncoder(tokenizer, settings, loss, columns),
        .fingerprint = fmt::format("{} {} {} {}", fmt::underlying(loss), by_position,
                                   settings.label_range, settings.label_column),
        .max_length = length,
        .assemble = [lists](std::shared_ptr<const Dataset> records,
                            std::optional<std::int64_t> limit, const Heartbeat& heartbeat) {
          return make_ranked_lists(std::move(records), lists, limit, heartbeat);
        }};
  };
  return layout;
}

}  // namespace lockstep::data
