#include <algorithm>
#include <utility>

#include "io/byte_source.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/loading.h"
#include "records/classes.h"
#include "records/labels.h"
#include "sampling/split.h"
#include "store/store_builder.h"
#include "store/store_cache.h"
#include "store/store_dataset.h"

namespace lockstep::data {
namespace {

CachedStore obtain_store(StoreSpec& spec, const Tokenizer& tokenizer,
                         const CorpusOptions& options) try {
  hash_files(spec, options.heartbeat);
  const FillStore fill = [&](StoreWriter& writer) {
    return fill_store(writer, spec, tokenizer, options);
  };
  if (options.cache_dir.empty()) return {build_store_in_memory(fill, options.heartbeat)};
  return find_or_build_store(options.cache_dir, cache_key(spec, tokenizer), fill,
                             options.heartbeat);
} catch (const FileChanged& change) {
  // Reading it again could train on a file that is still incomplete.
  throw InputError("{}: {}; start the job again when nothing writes to the file", spec.key,
                   change.what());
}

/// Whether the layout leaves a column open, which the job's first file then chooses for all.
bool chooses_once(const Layout& layout, const DataSettings& settings) {
  if (settings.rules == DataRules::kVersion1) return false;  // Each file chose its own.
  return !layout.chooses_per_file &&
         std::ranges::any_of(layout.columns, &std::string::empty, &Column::name);
}

/// For the keys that are set, the training files first. No file is read in full yet.
std::vector<StoreSpec> make_store_specs(const DataSettings& settings, const Layout& layout,
                                        const Tokenizer& tokenizer, const CorpusOptions& options) {
  std::vector<StoreSpec> specs;
  for (const auto& [key, patterns] : {std::pair("train_file", &settings.train_file),
                                      std::pair("validation_file", &settings.validation_file),
                                      std::pair("test_file", &settings.test_file)}) {
    if (patterns->empty()) continue;
    specs.push_back(make_store_spec(key, *patterns, layout, settings, tokenizer, options));
  }
  return specs;
}

/// The columns that the job trains on. None if its files are not here to tell.
Names columns_of_job(const DataSettings& settings, const Layout& layout, const Tokenizer& tokenizer,
                     const CorpusOptions& options) try {
  for (const StoreSpec& spec : make_store_specs(settings, layout, tokenizer, options)) {
    if (Names columns = first_columns(spec, options.heartbeat); !columns.empty()) return columns;
  }
  return {};
} catch (const InputError&) {
  return {};
}

void require_examples(const Source& source) {
  if (Examples(source, {}).size() > 0) return;
  const StoreSpec& spec = source.spec;
  std::string why = spec.is_stream() ? "it has fewer than two tokens" : "it has no records";
  if (const std::int64_t skipped = source.store->summary().skipped; skipped > 0)
    why = fmt::format("each of its {} record(s) lacks {}", skipped, spec.layout.required);
  throw InputError("{} is empty ({}{}): {}", spec.key, spec.files[0].path.string(),
                   spec.files.size() > 1 ? " and the others" : "", why);
}

std::vector<std::string> warnings_of(const Source& source) {
  const auto& notes = source.store->summary().notes;
  // A glob may match thousands of files with the same note.
  std::map<std::string_view, std::int64_t> counts;
  for (const auto& [file, note] : notes) ++counts[note];
  std::vector<std::string> warnings;
  for (const auto& [file, note] : notes) {
    const std::int64_t count = std::exchange(counts[note], 0);
    if (count == 0) continue;
    warnings.push_back(fmt::format("{}{}: {}", source.spec.files[file].path.string(),
                                   count > 1 ? fmt::format(" and {} more", count - 1) : "", note));
  }
  std::ranges::copy(source.spec.encoder.warnings, std::back_inserter(warnings));
  return warnings;
}

void add_description(Corpus& corpus, const Source& source) {
  corpus.max_length = std::max(corpus.max_length, source.spec.encoder.max_length);
  corpus.skipped += source.store->summary().skipped;
  corpus.fingerprints[source.spec.key] = source.store->summary().fingerprint;
  corpus.read[source.spec.key] = {std::ssize(source.spec.files), source.store->summary().columns};
  for (std::string& warning : warnings_of(source)) {
    if (std::ranges::find(corpus.warnings, warning) == corpus.warnings.end()) {
      corpus.warnings.push_back(std::move(warning));
    }
  }
}

LabelMap label_map_of(const Source& source, const Names& classes, const CorpusOptions& options) {
  const Layout& layout = source.spec.layout;
  if (layout.has_classes) return map_classes(source, classes);
  return layout.labels ? map_labels(source, classes, *layout.labels, options.num_labels)
                       : LabelMap();
}

void add_datasets(Corpus& corpus, const Source& source, const CorpusSettings& settings,
                  const CorpusOptions& options) {
  const Layout& layout = source.spec.layout;
  const Examples examples(source, label_map_of(source, corpus.label_names, options));
  const auto selected = [&](Selection selection, std::optional<std::int64_t> limit) {
    const auto& assemble = source.spec.encoder.assemble;
    const auto records = make_dataset(examples, std::move(selection),
                                      assemble ? std::nullopt : limit, options.heartbeat);
    return assemble ? assemble(records, limit, options.heartbeat) : records;
  };
  const auto for_evaluation = [&](Selection selection) {
    return selected(std::move(selection), settings.data.max_eval_samples);
  };
  if (source.spec.key != "train_file") {
    (source.spec.key == "test_file" ? corpus.test : corpus.validation) = for_evaluation({});
    return;
  }
  std::vector<std::int64_t> held;
  if (settings.evaluates && settings.data.validation_file.empty()) {
    held = choose_held_out(examples,
                           {settings.data.validation_split_percentage, settings.data.shuffle_split,
                            settings.seed, layout.splits_by_group},
                           corpus.warnings);
  }
  if (!held.empty()) corpus.validation = for_evaluation({Selection::Mode::kOnly, held});
  corpus.train = selected({Selection::Mode::kAllBut, held}, settings.data.max_train_samples);
}

}  // namespace

Corpus load_corpus(const CorpusSettings& settings, const Layout& layout, const Tokenizer& tokenizer,
                   const CorpusOptions& options) {
  Corpus corpus{.layout = layout.name};
  std::vector<Source> sources;
  Names chosen;
  for (StoreSpec& spec : make_store_specs(settings.data, layout, tokenizer, options)) {
    if (chooses_once(layout, settings.data)) spec.chosen_columns = chosen;
    auto [store, reused] = obtain_store(spec, tokenizer, options);
    if (chosen.empty()) chosen = store->summary().columns;
    corpus.reused_cache = reused && (sources.empty() || corpus.reused_cache);
    sources.push_back({std::move(spec), std::move(store)});
    require_examples(sources.back());
    add_description(corpus, sources.back());
  }
  if (layout.labels)
    corpus.label_names = (layout.has_classes ? find_classes : choose_class_names)(sources, options);
  for (const Source& source : sources) add_datasets(corpus, source, settings, options);
  return corpus;
}

InputFile load_input_file(const fs::path& input_file, const DataSettings& settings,
                          const Layout& layout, const Tokenizer& tokenizer,
                          const CorpusOptions& options) {
  Source source{
      make_store_spec("input_file", {input_file.string()}, layout, settings, tokenizer, options)};
  if (chooses_once(layout, settings)) {
    source.spec.chosen_columns = columns_of_job(settings, layout, tokenizer, options);
  }
  source.store = obtain_store(source.spec, tokenizer, options).store;
  return {make_dataset(Examples(source, {}), {}, std::nullopt, options.heartbeat),
          warnings_of(source)};
}

}  // namespace lockstep::data
