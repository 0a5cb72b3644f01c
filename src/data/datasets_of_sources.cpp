#include "datasets_of_sources.h"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "records/classes.h"
#include "sampling/mixture.h"
#include "sampling/split.h"
#include "store/store_dataset.h"

namespace lockstep::data {
namespace {

using Limit = std::optional<std::int64_t>;
using Datasets = std::vector<std::shared_ptr<const Dataset>>;

/// What one source gives to one of the corpus's datasets.
struct Part {
  const Source* source;
  Examples examples;
  Selection selection;

  [[nodiscard]] std::shared_ptr<const Dataset> first(Limit limit,
                                                     const Heartbeat& heartbeat) const {
    const auto& assemble = source->spec.encoder.assemble;
    const auto records =
        make_dataset(examples, selection, assemble ? std::nullopt : limit, heartbeat);
    return assemble ? assemble(records, limit, heartbeat) : records;
  }
};

/// Given the parts' sizes, how many of each a limit keeps.
using ShareOut = std::function<std::vector<std::int64_t>(std::vector<std::int64_t> sizes)>;

Datasets limited(const std::vector<Part>& parts, Limit limit, const ShareOut& share_out,
                 const Heartbeat& heartbeat) {
  if (parts.size() == 1) return {parts[0].first(limit, heartbeat)};
  Datasets datasets;
  std::vector<std::int64_t> sizes(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i)
    sizes[i] = datasets.emplace_back(parts[i].first(std::nullopt, heartbeat))->size();
  if (!limit) return datasets;
  const std::vector<std::int64_t> kept = share_out(sizes);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (kept[i] < sizes[i]) datasets[i] = parts[i].first(kept[i], heartbeat);
  }
  return datasets;
}

/// Every source keeps its share, so that the scores are of them all.
std::shared_ptr<const Dataset> for_evaluation(const std::vector<Part>& parts, Limit limit,
                                              const Heartbeat& heartbeat) {
  const auto by_size = [&](const std::vector<std::int64_t>& sizes) {
    return apportion(*limit, {sizes.begin(), sizes.end()}, sizes);
  };
  return concatenate(limited(parts, limit, by_size, heartbeat), {});
}

void add_training(Corpus& corpus, const std::vector<Part>& parts, const DataSettings& settings,
                  const Heartbeat& heartbeat) {
  const auto share_out = [&](std::vector<std::int64_t> sizes) {
    std::int64_t left = *settings.max_train_samples;
    if (!settings.train_weights.empty()) return apportion(left, settings.train_weights, sizes);
    for (std::int64_t& size : sizes) left -= size = std::min(size, left);
    return sizes;
  };
  const Datasets datasets = limited(parts, settings.max_train_samples, share_out, heartbeat);
  corpus.train = concatenate(datasets, settings.train_weights);
  if (parts.size() < 2) return;
  if (corpus.train->totals().tokens == 0)
    throw InputError(
        "train_weights: the sources with a weight above 0 have no examples left after the "
        "validation split");
  const std::vector<MixedSource> mixture = corpus.train->mixture();
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const StoreSpec& spec = parts[i].source->spec;
    const MixedSource once{datasets[i]->size(), datasets[i]->size()};
    corpus.sources.push_back({spec.name, spec.layout.name, mixture.empty() ? once : mixture[i]});
    if (!mixture.empty() && mixture[i].per_epoch == 0 && settings.train_weights[i] > 0) {
      corpus.warnings.push_back(fmt::format(
          "train_weights: the share of {} rounds to no example, so it is not trained on",
          spec.name));
    }
  }
}

/// Takes the validation examples out of the parts.
std::vector<Part> split_off(std::vector<Part>& train, const Job& job, Names& warnings) {
  std::vector<Examples> sources;
  std::ranges::transform(train, std::back_inserter(sources), &Part::examples);
  const auto held =
      choose_held_out(sources,
                      {job.data.validation_split_percentage, job.data.shuffle_split,
                       job.schedule.seed, train[0].source->spec.layout.splits_by_group},
                      warnings);
  std::vector<Part> validation;
  for (std::size_t i = 0; i < train.size(); ++i) {
    train[i].selection = {Selection::Mode::kAllBut, held[i]};
    if (!held[i].empty())
      validation.push_back({train[i].source, sources[i], {Selection::Mode::kOnly, held[i]}});
  }
  return validation;
}

LabelMap label_map_of(const Source& source, const Names& classes, const CorpusOptions& options) {
  const Layout& layout = source.spec.layout;
  if (layout.has_classes) return map_classes(source, classes);
  return layout.labels ? map_labels(source, classes, *layout.labels, options.num_labels)
                       : LabelMap();
}

}  // namespace

void add_datasets(Corpus& corpus, std::span<const Source> sources, const Job& job,
                  const CorpusOptions& options) {
  const DataSettings& settings = job.data;
  if (!sources.empty() && sources[0].spec.layout.labels) {
    require_same_class_numbering(sources);
    corpus.label_names =
        (sources[0].spec.layout.has_classes ? find_classes : choose_class_names)(sources, options);
  }
  std::vector<Part> train;
  std::vector<Part> validation;
  std::vector<Part> test;
  for (const Source& source : sources) {
    std::vector<Part>& held_out = source.spec.key == "test_file" ? test : validation;
    (is_training(source) ? train : held_out)
        .push_back(
            {&source, Examples(source, label_map_of(source, corpus.label_names, options)), {}});
  }
  if (!train.empty() && job.evaluation.evaluates() && settings.validation_file.empty())
    validation = split_off(train, job, corpus.warnings);
  add_training(corpus, train, settings, options.heartbeat);
  corpus.validation = for_evaluation(validation, settings.max_eval_samples, options.heartbeat);
  corpus.test = for_evaluation(test, settings.max_eval_samples, options.heartbeat);
}

}  // namespace lockstep::data
