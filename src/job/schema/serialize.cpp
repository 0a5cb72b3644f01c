#include <fmt/ranges.h>

#include "../parse/yaml.h"
#include "keys.h"
#include "lockstep/job/command_line.h"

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

std::map<std::string, std::string> spell_keys(Job job, bool results_only) {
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
  Job copy = job;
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

std::map<std::string, std::string> all_keys(const Job& job) { return spell_keys(job, false); }

std::map<std::string, std::string> result_keys(const Job& job) { return spell_keys(job, true); }

}  // namespace lockstep
