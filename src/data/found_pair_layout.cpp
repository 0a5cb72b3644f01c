#include "first_file.h"
#include "io/file_list.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/found_layout.h"
#include "lockstep/data/detail/layouts.h"
#include "ranking/list_cells.h"
#include "ranking/ranking_columns.h"
#include "records/column_words.h"
#include "strings/excerpt.h"
#include "strings/unicode.h"

namespace lockstep::data {
namespace {

/// What the first record has, read as a ranking.
struct RankingTraits {
  bool has_negatives = false, has_label = false, has_list = false;
  bool has_other_columns = false, may_end_with_label = false;
};

std::optional<RankingTraits> read_traits(FirstFile& file, const Job& job) {
  const RankingColumns columns(job.pairs, false);
  Layout layout = ranking_layout(job.pairs, PairLoss::kLambda, {}, {});
  RankingTraits traits;
  layout.find_more_columns = [&, find = layout.find_more_columns](const Names& names) {
    traits.has_other_columns = columns.leaves_columns(names);
    return find(names);
  };
  const std::optional<Record> record = file.read(layout);
  if (!record) return std::nullopt;
  traits.has_negatives = has_negatives(*record, columns.first_negative_cell());
  traits.has_label = !record->lacks_column(columns.label_cell());
  traits.has_list = holds_list(*record, columns.label_cell()) || record->is_nested(kDocumentsCell);
  traits.may_end_with_label =
      is_blank(record->cells.back()) || parse_relevance(record->cells.back(), true);
  return traits;
}

/// True too for data that may be labelled pairs, whose reader then says which key it needs.
bool are_labelled_pairs(FirstFile& file, const Layout& pairs, const RankingTraits& traits,
                        const PairSettings& settings) {
  if (traits.has_list || !settings.negative_columns.empty()) return false;
  const bool readable = file.read(pairs).has_value();
  // What passes for a negative may be a label, if its column is the only one left.
  if (traits.has_negatives) return readable && (traits.has_label || traits.may_end_with_label);
  return readable || traits.has_label || !settings.label_column.empty();
}

PairLoss loss_for(const RankingTraits& traits, const PairSettings& settings) {
  if (settings.pos_weight) return PairLoss::kBce;
  if (!traits.has_label) return PairLoss::kMultipleNegatives;
  return traits.has_negatives ? PairLoss::kMarginMse : PairLoss::kLambda;
}

void check_traits(const RankingTraits& traits, PairLoss loss, const Job& job) {
  if (!job.pairs.label_column.empty() && !traits.has_label)
    throw InputError("label_column names '{}', but the data has no such column",
                     job.pairs.label_column);
  if (!job.pairs.negative_columns.empty() && !traits.has_negatives)
    throw InputError("negative_columns names {}, but the data has no such column",
                     excerpts(job.pairs.negative_columns));
  if (traits.has_negatives || traits.has_label) return;
  if (traits.has_other_columns && !job.pairs.loss) {
    throw InputError(
        "the data has more columns than a query and its documents; set label_column if one has the "
        "labels, negative_columns if any have negatives, or else `loss: multiple_negatives`");
  }
  if (job.data.train_file.empty()) return;
  if (loss == PairLoss::kMultipleNegatives && job.pairs.num_negatives > 0) return;
  throw InputError(
      "train_file has neither labels nor negatives, so it needs in-batch negatives: `loss: "
      "multiple_negatives`, with num_negatives above 0. If it has labels, set label_column");
}

FoundPairLayout pair_layout_of(FirstFile& file, const Job& job) {
  file.text_is_table = true;
  const PairSettings& settings = job.pairs;
  const bool wants_ranking = settings.loss && is_ranking_loss(*settings.loss);
  Layout pairs = labelled_pair_layout(settings, job.text.max_length);
  if (!wants_ranking && job.data.rules == DataRules::kVersion1) return {std::move(pairs)};
  const std::optional<RankingTraits> traits = read_traits(file, job);
  if (!wants_ranking && (settings.loss == PairLoss::kCrossEntropy || settings.num_labels > 1 ||
                         !traits || are_labelled_pairs(file, pairs, *traits, settings)))
    return {std::move(pairs)};

  const PairLoss loss = settings.loss ? *settings.loss : loss_for(*traits, settings);
  if (traits) check_traits(*traits, loss, job);
  return {ranking_layout(settings, loss, job.text.max_length, job.batch.global_batch_size), loss};
}

bool finds_single_texts(FirstFile& file, const Job& job) {
  file.text_is_table = true;
  Layout pairs =
      (job.input_file.empty() ? labelled_pair_layout : unlabelled_pair_layout)(job.pairs, {});
  bool are_texts = true;
  pairs.describe_guesses = [&](const Names& names, const FoundColumns& /*certain*/,
                               const FoundColumns& taken) {
    for (const std::string& name : {names[*taken[0]], names[*taken[1]]})
      are_texts = are_texts && !names_ids(name) && !names_metadata(name);
    return Names();
  };
  if (file.read(pairs) && are_texts) return false;
  return (!job.input_file.empty() && format_of(job.input_file) == FileFormat::kText) ||
         file.read(single_text_layout(job.text, job.pairs.label_column, /*labelled=*/false));
}

}  // namespace

FoundPairLayout find_pair_layout(const Job& job) { return search_first_file(job, pair_layout_of); }

bool holds_single_texts(const Job& job) {
  Job asked = job;
  if (!job.input_file.empty()) asked.data.train_file = {job.input_file.string()};
  return search_first_file(asked, finds_single_texts);
}

}  // namespace lockstep::data
