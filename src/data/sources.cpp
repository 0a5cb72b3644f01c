#include "lockstep/data/detail/sources.h"

#include <algorithm>
#include <utility>

#include "first_file.h"
#include "lockstep/base/error.h"
#include "lockstep/job/detail/data_keys.h"

namespace lockstep::data {
namespace {

Job with_only(Job job, const std::string& key, const std::string& pattern) {
  DataSettings& data = job.data;
  data.train_file = data.validation_file = data.test_file = {};
  data.train_weights.clear();
  files_of_key(data, key) = {pattern};
  return job;
}

Job without_column_keys(Job job) {
  job.text.text_column = job.text.prompt_column = job.text.response_column = "";
  job.chat.messages_column = job.pairs.label_column = "";
  job.preferences.chosen_column = job.preferences.rejected_column = "";
  job.pairs.pair_columns = job.pairs.negative_columns = {};
  return job;
}

bool has_columns_of(const Job& job, const LayoutOf& layout_of) try {
  FirstFile file(job.data);
  file.text_is_table = true;
  const Layout layout = layout_of(job);
  return file.read(layout) || (file.retry_with_certain_encoding() && file.read(layout));
} catch (const InputError&) {
  return false;
}

/// A key such as text_column is for the sources that have that column. If none has, it stays, so
/// that a misspelt name is an error.
void drop_keys_of_other_sources(std::vector<SourceJob>& sources, const LayoutOf& layout_of) {
  std::vector<Job*> others;
  for (SourceJob& one : sources) {
    if (!has_columns_of(one.job, layout_of)) others.push_back(&one.job);
  }
  if (others.size() == sources.size()) return;
  for (Job* job : others) *job = without_column_keys(*job);
}

/// Only text is packed into blocks.
void drop_block_size_of_answers(std::vector<SourceJob>& sources, const LayoutOf& layout_of) {
  const auto is_text = [](const SourceJob& one) {
    return one.source.layout.plain_text != PlainText::kTable;
  };
  if (std::ranges::none_of(sources, is_text)) return;
  for (SourceJob& one : sources) {
    if (is_text(one) || !std::exchange(one.job.text.block_size, std::nullopt)) continue;
    one.source.layout = layout_of(one.job);
  }
}

bool share_layout(const SourceJob& one, const SourceJob& other) {
  return one.source.layout.name == other.source.layout.name &&
         one.source.layout.skips_template == other.source.layout.skips_template;
}

std::vector<SourceJob> join_neighbours_of_one_layout(std::vector<SourceJob> entries) {
  std::vector<SourceJob> sources;
  for (SourceJob& entry : entries) {
    const std::string& key = entry.source.key;
    if (!sources.empty() && sources.back().source.key == key &&
        share_layout(sources.back(), entry)) {
      sources.back().source.patterns.push_back(entry.source.patterns[0]);
    } else {
      sources.push_back(std::move(entry));
    }
  }
  return sources;
}

}  // namespace

std::vector<SourceJob> find_mixed_sources(const Job& job, const LayoutOf& layout_of) {
  const bool has_weights = !job.data.train_weights.empty();
  const auto lists_several = [&](const char* key) {
    return files_of_key(job.data, key).size() > 1 &&
           std::ranges::count(job.data.dataset.filled_keys, key) == 0;
  };
  if (job.data.rules == DataRules::kVersion1 ||
      (!has_weights && std::ranges::none_of(kDataFileKeys, lists_several)))
    return {};

  std::vector<SourceJob> entries;
  const Job without_files = with_only(job, "train_file", "");
  for (const char* key : kDataFileKeys) {
    for (const std::string& pattern : files_of_key(job.data, key))
      entries.push_back({{key, {pattern}}, with_only(without_files, key, pattern)});
  }
  if (has_weights) drop_keys_of_other_sources(entries, layout_of);
  for (SourceJob& entry : entries) entry.source.layout = layout_of(entry.job);
  drop_block_size_of_answers(entries, layout_of);
  if (has_weights) return entries;
  std::vector<SourceJob> sources = join_neighbours_of_one_layout(std::move(entries));
  const auto key_of = [](const SourceJob& one) { return one.source.key; };
  if (std::ranges::adjacent_find(sources, {}, key_of) == sources.end()) sources.clear();
  return sources;
}

}  // namespace lockstep::data
