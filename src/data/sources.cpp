#include "lockstep/data/detail/sources.h"

#include <algorithm>
#include <utility>

#include "first_file.h"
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

bool is_readable_as(const Job& job, const Layout& layout) {
  FirstFile file(job.data);
  file.text_is_table = layout.plain_text == PlainText::kTable;
  return file.read(layout) || (file.retry_with_certain_encoding() && file.read(layout));
}

bool has_columns(const Job& job, const Names& names) {
  Layout layout{.takes_nested = true};
  for (const std::string& name : names) {
    if (!name.empty()) layout.columns.push_back({"", name});
  }
  return layout.columns.empty() || is_readable_as(job, layout);
}

/// A key such as text_column is for the sources that have that column. If none has, it stays, so
/// that a misspelt name is an error. `take` empties the key, and returns what it named.
void drop_key_of_other_sources(std::vector<SourceJob>& sources, Names (*take)(Job&)) {
  std::vector<Job*> others;
  for (SourceJob& one : sources) {
    Job copy = one.job;
    if (!has_columns(one.job, take(copy))) others.push_back(&one.job);
  }
  if (others.size() == sources.size()) return;
  for (Job* job : others) take(*job);
}

void drop_keys_of_other_sources(std::vector<SourceJob>& sources) {
  using std::exchange;
  for (const auto take : std::initializer_list<Names (*)(Job&)>{
           [](Job& job) { return Names{exchange(job.text.text_column, "")}; },
           [](Job& job) {
             return Names{exchange(job.text.prompt_column, ""),
                          exchange(job.text.response_column, "")};
           },
           [](Job& job) { return Names{exchange(job.chat.messages_column, "")}; },
           [](Job& job) { return Names{exchange(job.preferences.chosen_column, "")}; },
           [](Job& job) { return Names{exchange(job.preferences.rejected_column, "")}; },
           [](Job& job) { return Names{exchange(job.pairs.label_column, "")}; },
           [](Job& job) { return exchange(job.pairs.pair_columns, {}); },
           [](Job& job) { return exchange(job.pairs.negative_columns, {}); }})
    drop_key_of_other_sources(sources, take);
}

bool takes_plain_text(const SourceJob& one) {
  return one.source.layout.plain_text != PlainText::kTable;
}

/// Only text is packed into blocks.
void drop_block_size_of_answers(std::vector<SourceJob>& sources, const LayoutOf& layout_of) {
  if (std::ranges::none_of(sources, takes_plain_text)) return;
  for (SourceJob& one : sources) {
    if (takes_plain_text(one) || !std::exchange(one.job.text.block_size, std::nullopt)) continue;
    one.source.layout = layout_of(one.job);
  }
}

/// Whether the entry cannot be read as the source before it is, but can in a layout of its own.
bool needs_own_layout(const SourceJob& entry, const SourceJob& before) {
  const Layout& own = entry.source.layout;
  const Layout& theirs = before.source.layout;
  if (own.name == theirs.name) return theirs.skips_template && !own.skips_template;
  return !is_readable_as(entry.job, theirs) && is_readable_as(entry.job, own);
}

std::vector<SourceJob> join_neighbours_of_one_layout(std::vector<SourceJob> entries) {
  std::vector<SourceJob> sources;
  for (SourceJob& entry : entries) {
    SourceJob* before = sources.empty() ? nullptr : &sources.back();
    const bool follows = before != nullptr && before->source.key == entry.source.key;
    if (follows && !needs_own_layout(entry, *before)) {
      before->source.patterns.push_back(entry.source.patterns[0]);
    } else if (!follows || is_readable_as(before->job, before->source.layout)) {
      sources.push_back(std::move(entry));
    } else {  // Those before it have no record to tell a layout by.
      Names& patterns = entry.source.patterns;
      patterns.insert(patterns.begin(), before->source.patterns.begin(),
                      before->source.patterns.end());
      *before = std::move(entry);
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
  if (has_weights) drop_keys_of_other_sources(entries);
  for (SourceJob& entry : entries) entry.source.layout = layout_of(entry.job);
  if (!has_weights) {
    entries = join_neighbours_of_one_layout(std::move(entries));
    const auto key_of = [](const SourceJob& one) { return one.source.key; };
    if (std::ranges::adjacent_find(entries, {}, key_of) == entries.end()) return {};
  }
  drop_block_size_of_answers(entries, layout_of);
  return entries;
}

}  // namespace lockstep::data
