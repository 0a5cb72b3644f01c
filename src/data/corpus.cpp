#include "lockstep/data/corpus.h"

#include <algorithm>

#include "labels.h"
#include "lockstep/base/error.h"
#include "split.h"
#include "store_builder.h"
#include "store_cache.h"
#include "store_dataset.h"

namespace lockstep {
namespace {

using data::Examples;
using data::Recipe;
using data::Selection;
using data::Source;

data::CachedStore obtain_store(const Recipe& recipe, const Job& job, const Tokenizer& tokenizer,
                               const CorpusOptions& options) {
  const data::FillStore fill = [&](data::StoreWriter& writer) {
    return data::fill_store(writer, recipe, job, tokenizer, options);
  };
  if (options.cache_dir.empty()) return {data::build_store_in_memory(fill, options.heartbeat)};
  const std::string key = data::store_key(recipe, job, tokenizer, options.heartbeat);
  return data::find_or_build_store(options.cache_dir, key, fill, options.heartbeat);
}

/// For the keys that are set, the training files first. No file is read in full yet.
std::vector<Recipe> make_recipes(const Job& job, const Tokenizer& tokenizer,
                                 std::int64_t model_limit) {
  std::vector<Recipe> recipes;
  for (const auto& [key, patterns] : {std::pair("train_file", &job.data.train_file),
                                      std::pair("validation_file", &job.data.validation_file),
                                      std::pair("test_file", &job.data.test_file)}) {
    if (patterns->empty()) continue;
    recipes.push_back(
        data::make_recipe(key, *patterns, data::record_kind_of(job), job, tokenizer, model_limit));
  }
  return recipes;
}

void require_examples(const Source& source) {
  if (Examples(source, {}).size() > 0) return;
  const Recipe& recipe = source.recipe;
  std::string why = recipe.is_stream() ? "it has fewer than two tokens" : "it has no records";
  if (const std::int64_t skipped = source.store->summary().skipped; skipped > 0) {
    why = fmt::format("each of its {} record(s) lacks a text", skipped);
    if (data::is_pair(recipe.kind)) why += " or a label";
    if (recipe.kind == data::RecordKind::kPromptResponse) {
      why += " to learn: its response is blank, or its prompt alone fills max_length";
    }
  }
  throw InputError("{} is empty ({}{}): {}", recipe.key, recipe.files[0].path.string(),
                   recipe.files.size() > 1 ? " and the others" : "", why);
}

std::vector<std::string> notes_on(const Source& source) {
  std::vector<std::string> notes;
  for (const auto& [file, note] : source.store->summary().notes) {
    notes.push_back(fmt::format("{}: {}", source.recipe.files[file].path.string(), note));
  }
  return notes;
}

void add_description(Corpus& corpus, const Source& source, const Job& job) {
  const Recipe& recipe = source.recipe;
  const std::int64_t length = recipe.block_size ? *recipe.block_size : *recipe.max_length;
  corpus.max_length = std::max(corpus.max_length, length);
  corpus.skipped += source.store->summary().skipped;
  corpus.fingerprints[recipe.key] = source.store->summary().fingerprint;
  std::vector<std::string> warnings = notes_on(source);
  if (recipe.block_size && job.text.block_size > recipe.block_size) {
    warnings.push_back(fmt::format("block_size {} is more than the model takes; using {}",
                                   *job.text.block_size, length));
  }
  for (std::string& warning : warnings) {
    if (std::ranges::find(corpus.warnings, warning) == corpus.warnings.end()) {
      corpus.warnings.push_back(std::move(warning));
    }
  }
}

void add_datasets(Corpus& corpus, const Source& source, const Job& job,
                  const CorpusOptions& options) {
  const Examples examples(source, data::is_pair(source.recipe.kind)
                                      ? data::map_labels(source, corpus.label_names, job, options)
                                      : data::LabelMap());
  const auto for_evaluation = [&](Selection selection) {
    return data::make_dataset(examples, std::move(selection), job.data.max_eval_samples,
                              options.heartbeat);
  };
  if (source.recipe.key != "train_file") {
    (source.recipe.key == "test_file" ? corpus.test : corpus.validation) = for_evaluation({});
    return;
  }
  const std::vector<std::int64_t> held = data::choose_held_out(examples, job, corpus.warnings);
  if (!held.empty()) corpus.validation = for_evaluation({Selection::Mode::kOnly, held});
  corpus.train = data::make_dataset(examples, {Selection::Mode::kAllBut, held},
                                    job.data.max_train_samples, options.heartbeat);
}

}  // namespace

Corpus load_corpus(const Job& job, const Tokenizer& tokenizer, const CorpusOptions& options) {
  Corpus corpus;
  std::vector<Source> sources;
  for (Recipe& recipe : make_recipes(job, tokenizer, options.model_limit)) {
    auto [store, reused] = obtain_store(recipe, job, tokenizer, options);
    corpus.reused_cache = reused && (sources.empty() || corpus.reused_cache);
    sources.push_back({std::move(recipe), std::move(store)});
    require_examples(sources.back());
    add_description(corpus, sources.back(), job);
  }
  if (job.task == TaskKind::kCrossEncoder) {
    corpus.label_names = data::choose_class_names(sources, options);
  }
  for (const Source& source : sources) add_datasets(corpus, source, job, options);
  return corpus;
}

std::shared_ptr<const Dataset> load_pairs_to_score(const Job& job, const Tokenizer& tokenizer,
                                                   const CorpusOptions& options,
                                                   std::vector<std::string>* warnings) {
  Source source{data::make_recipe("input_file", {job.input_file.string()},
                                  data::RecordKind::kPairToScore, job, tokenizer,
                                  options.model_limit)};
  source.store = obtain_store(source.recipe, job, tokenizer, options).store;
  if (warnings != nullptr) *warnings = notes_on(source);
  return data::make_dataset(Examples(source, {}), {}, std::nullopt, options.heartbeat);
}

}  // namespace lockstep
