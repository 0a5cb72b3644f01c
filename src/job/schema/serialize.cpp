#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "../parse/yaml.h"
#include "keys.h"
#include "lockstep/job/command_line.h"
#include "lockstep/job/detail/data_keys.h"
#include "lockstep/job/detail/published_job.h"

namespace lockstep {
namespace {

std::string yaml_scalar(std::string word, Content content) {
  if (content == Content::kSwitch) return word;
  if (content != Content::kNumber) return yaml_string(word);
  // YAML 1.1 readers take `5e-05` for text, and `5.0e-05` for a number.
  const auto exponent = word.find('e');
  if (exponent != std::string::npos && word.find('.') == std::string::npos) {
    word.insert(exponent, ".0");
  }
  return word;
}

std::string yaml_value(const Field& field) {
  Words words = field.get();
  for (std::string& word : words) word = yaml_scalar(word, field.content);
  return field.list ? fmt::format("[{}]", fmt::join(words, ", ")) : words.front();
}

/// Without the files that dataset_name stands for, whose place in the cache is no part of the job.
Job as_given(Job job) {
  DataSettings& data = job.data;
  for (const std::string& key : data.dataset.filled_keys) files_of_key(data, key).clear();
  return job;
}

std::map<std::string, std::string> spell_keys(const Job& given, bool results_only) {
  Job job = as_given(given);
  std::map<std::string, std::string> values;
  for (const Key& key : key_list(job)) {
    if (results_only && key.effect != Effect::kResult) continue;
    const Words words = key.field.get();
    std::string& value = values[std::string(key.name)];
    if (!words.empty()) value = key.field.list ? yaml_value(key.field) : words.front();
  }
  return values;
}

}  // namespace

std::string to_yaml(const Job& job) {
  Job copy = as_given(job);
  Words sections;
  for (const KeyGroup& group : key_groups(copy)) {
    std::string& section = sections.emplace_back(fmt::format("# {}\n", group.title));
    for (const Key& key : group.keys) {
      if (key.effect == Effect::kOneRun || key.field.get().empty()) continue;
      // Written out, this default would keep auto_find_batch_size from changing it.
      if (key.name == "gradient_checkpointing" && !job.hardware.gradient_checkpointing &&
          !job.hardware.checkpointing_given)
        continue;
      section += fmt::format("{}: {}\n", key.name, yaml_value(key.field));
    }
  }
  return fmt::format("{}", fmt::join(sections, "\n"));
}

std::string to_published_yaml(const Job& job) {
  constexpr std::array kMainKeys = {"task", "learning_rate", "lr_scheduler_type", "optim", "seed"};
  constexpr std::array kAlsoDeciding = {"global_batch_size", "dataset_revision", "save_dtype",
                                        "merge_lora"};
  const auto values = all_keys(job);
  const auto defaults = all_keys(Job());
  Job copy = as_given(job);
  std::string text;
  for (const Key& key : key_list(copy)) {
    const std::string name(key.name);
    const bool is_main = std::ranges::count(kMainKeys, name) > 0 ||
                         (name == "num_train_epochs" && !job.schedule.max_steps);
    if (key.effect != Effect::kResult && std::ranges::count(kAlsoDeciding, name) == 0) continue;
    if (!is_main && values.at(name) == defaults.at(name)) continue;
    Field shown = key.field;
    if (shown.content == Content::kPath) {
      Words words = shown.get();
      std::ranges::transform(words, words.begin(), without_folders);
      shown.get = [words] { return words; };
    }
    text += fmt::format("{}: {}\n", name, yaml_value(shown));
  }
  return text;
}

std::map<std::string, std::string> all_keys(const Job& job) { return spell_keys(job, false); }

std::map<std::string, std::string> result_keys(const Job& job) { return spell_keys(job, true); }

}  // namespace lockstep
