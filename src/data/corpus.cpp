#include <algorithm>
#include <map>
#include <utility>

#include "datasets_of_sources.h"
#include "io/byte_source.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/job/detail/data_keys.h"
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

std::vector<DataSource> sources_in_one_layout(const DataSettings& settings, const Layout& layout) {
  std::vector<DataSource> sources;
  for (const char* key : kDataFileKeys) {
    if (const Names& patterns = files_of_key(settings, key); !patterns.empty())
      sources.push_back({key, patterns, layout});
  }
  return sources;
}

/// The columns that the job trains on. None if its files are not here to tell.
Names columns_of_job(const DataSettings& settings, const Layout& layout, const Tokenizer& tokenizer,
                     const CorpusOptions& options) try {
  for (const DataSource& source : sources_in_one_layout(settings, layout)) {
    const StoreSpec spec = make_store_spec(source, settings, tokenizer, options);
    if (Names columns = first_columns(spec, options.heartbeat); !columns.empty()) return columns;
  }
  return {};
} catch (const InputError&) {
  return {};
}

/// The columns of an earlier source, if this one would choose the same in any order.
Names earlier_order(const StoreSpec& spec, std::span<const Source> earlier,
                    const Heartbeat& heartbeat) {
  if (earlier.empty() || spec.layout.columns.size() < 2) return {};
  const Names own = first_columns(spec, heartbeat);
  for (const Source& source : earlier) {
    const Names& theirs = source.store->summary().columns;
    if (std::ranges::is_permutation(own, theirs)) return theirs;
  }
  return {};
}

/// Whoever names a folder may not think of all that is in it.
void refuse_held_out_files_in_folders(std::span<const DataSource> sources,
                                      std::span<const StoreSpec> specs) {
  std::map<fs::path, std::string> held_out;
  for (const StoreSpec& spec : specs) {
    if (spec.key == "train_file") continue;
    for (const SourceFile& file : spec.files) held_out[fs::weakly_canonical(file.path)] = spec.key;
  }
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const auto is_folder = [](const std::string& pattern) {
      std::error_code ignored;
      return fs::is_directory(pattern, ignored);
    };
    if (specs[i].key != "train_file" || std::ranges::none_of(sources[i].patterns, is_folder))
      continue;
    for (const SourceFile& file : specs[i].files) {
      if (const auto found = held_out.find(fs::weakly_canonical(file.path));
          found != held_out.end()) {
        throw InputError(
            "{} is in both train_file and {}; move it out of the folder, or name the training "
            "files",
            file.path.string(), found->second);
      }
    }
  }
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
  std::vector<std::string> warnings = source.spec.warnings;
  for (const auto& [file, note] : notes) {
    const std::int64_t count = std::exchange(counts[note], 0);
    if (count == 0) continue;
    warnings.push_back(fmt::format("{}{}: {}", source.spec.files.at(file).path.string(),
                                   count > 1 ? fmt::format(" and {} more", count - 1) : "", note));
  }
  std::ranges::copy(source.spec.encoder.warnings, std::back_inserter(warnings));
  return warnings;
}

void add_description(Corpus& corpus, const Source& source) {
  corpus.max_length = std::max(corpus.max_length, source.spec.encoder.max_length);
  corpus.skipped += source.store->summary().skipped;
  const StoreSummary& summary = source.store->summary();
  std::string& fingerprint = corpus.fingerprints[source.spec.key];
  fingerprint = fingerprint.empty()
                    ? summary.fingerprint
                    : Hasher().add_field(fingerprint).add_field(summary.fingerprint).hex();
  FilesRead& read = corpus.read[source.spec.key];
  read.files += std::ssize(source.spec.files);
  const Names earlier = read.columns;
  std::ranges::copy_if(
      summary.columns, std::back_inserter(read.columns),
      [&](const std::string& name) { return std::ranges::count(earlier, name) == 0; });
  const std::string& layout = source.spec.layout.name;
  if (fmt::format("; {};", corpus.layout).find("; " + layout + ";") == std::string::npos)
    corpus.layout += (corpus.layout.empty() ? "" : "; ") + layout;
  for (std::string& warning : warnings_of(source)) {
    if (std::ranges::find(corpus.warnings, warning) == corpus.warnings.end()) {
      corpus.warnings.push_back(std::move(warning));
    }
  }
}

}  // namespace

Corpus load_corpus(const Job& job, const LayoutOf& layout_of, const Tokenizer& tokenizer,
                   const CorpusOptions& options) {
  std::vector<DataSource> wanted;
  std::ranges::transform(find_mixed_sources(job, layout_of), std::back_inserter(wanted),
                         &SourceJob::source);
  const bool mixed = !wanted.empty();
  if (!mixed) wanted = sources_in_one_layout(job.data, layout_of(job));
  // All are found before any is read, which may take hours.
  std::vector<StoreSpec> specs(wanted.size());
  std::ranges::transform(wanted, specs.begin(), [&](const DataSource& source) {
    return make_store_spec(source, job.data, tokenizer, options);
  });

  refuse_held_out_files_in_folders(wanted, specs);

  Corpus corpus;
  std::vector<Source> sources;
  Names chosen;
  for (StoreSpec& spec : specs) {
    if (chooses_once(spec.layout, job.data))
      spec.chosen_columns = mixed ? earlier_order(spec, sources, options.heartbeat) : chosen;
    auto [store, reused] = obtain_store(spec, tokenizer, options);
    if (chosen.empty()) chosen = store->summary().columns;
    corpus.reused_cache = reused && (sources.empty() || corpus.reused_cache);
    sources.push_back({std::move(spec), std::move(store)});
    require_examples(sources.back());
    add_description(corpus, sources.back());
  }
  add_datasets(corpus, sources, job, options);
  return corpus;
}

InputFile load_input_file(const fs::path& input_file, const DataSettings& settings,
                          const Layout& layout, const Tokenizer& tokenizer,
                          const CorpusOptions& options) {
  Source source{
      make_store_spec({"input_file", {input_file.string()}, layout}, settings, tokenizer, options)};
  if (chooses_once(layout, settings)) {
    source.spec.chosen_columns = columns_of_job(settings, layout, tokenizer, options);
  }
  source.store = obtain_store(source.spec, tokenizer, options).store;
  return {make_dataset(Examples(source, {}), {}, std::nullopt, options.heartbeat),
          warnings_of(source)};
}

}  // namespace lockstep::data
