#include "apply.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "../schema/keys.h"
#include "../schema/trainer_flags.h"
#include "lockstep/base/error.h"
#include "suggestion.h"
#include "yaml.h"

namespace lockstep {
namespace {

using Shape = Setting::Shape;

[[noreturn]] void refuse_unknown(const Setting& setting, std::span<const Key> keys) {
  if (setting.shape == Shape::kNested) {
    throw InputError("{} holds nested keys, but a job file is flat: move them to the top level",
                     setting.label());
  }
  std::vector<std::string_view> names;
  for (const Key& key : keys) {
    names.push_back(key.name);
    names.insert(names.end(), key.aliases.begin(), key.aliases.end());
  }
  std::ranges::copy(trainer_flag_names(), std::back_inserter(names));
  const auto guess = setting.name == "lr" ? "learning_rate" : nearest(setting.name, names);
  throw InputError("{} is not a known key; {}", setting.label(),
                   guess ? fmt::format("did you mean {}?", *guess) : "`train --help` lists them");
}

/// Splits one argument of a list-valued key into its items.
Words split_item(const std::string& word, Content content, const Environment& environment) {
  const bool keeps_brackets = content == Content::kToken || content == Content::kProse;
  if (!keeps_brackets || word.starts_with("[\"") || word.starts_with("['")) {
    if (auto items = parse_yaml_list(word)) return std::move(*items);
  }
  std::error_code ignored;
  const bool is_file =
      content == Content::kPath && std::filesystem::exists(expand_home(word, environment), ignored);
  if (is_file || content == Content::kProse || word == ",") return {word};
  return split_at_commas(word);
}

void check_shape(const Setting& setting, const Field& field) {
  if (field.content == Content::kMapping && setting.shape == Shape::kNested &&
      !setting.words.empty())
    return;
  if (setting.shape == Shape::kNested || (setting.shape == Shape::kList && !field.list)) {
    throw InputError("{} must be {}, not {}; put quotes around text with brackets, braces or `: `",
                     setting.label(), field.expects,
                     setting.shape == Shape::kList ? "a list" : "nested YAML");
  }
  if (setting.is_flag() && setting.words.empty() && !field.bare) {
    throw InputError("{} needs a value: {}", setting.label(), field.expects);
  }
  if (setting.words.size() > 1 && !field.list) {
    if (field.content == Content::kSecret) throw InputError("{} takes one value", setting.label());
    throw InputError(
        "{} takes one value, but '{}' follows '{}'; put quotes around text with spaces",
        setting.label(), setting.words[1], setting.words[0]);
  }
  if (!std::ranges::all_of(setting.words, yaml_can_hold)) {
    throw InputError("{} has a value that is not UTF-8 text", setting.label());
  }
}

bool asks_for_default(const Setting& setting, const Field& field) {
  if (setting.shape != Shape::kScalar || setting.words.size() > 1) return false;
  if (setting.words.empty()) return !setting.is_flag();
  const bool is_text = field.content != Content::kNumber && field.content != Content::kSwitch;
  return is_text ? setting.words.front().empty() : means_unset(setting.words.front());
}

/// The values for the field, or nullopt if the setting asks for the default.
std::optional<Words> words_for(const Setting& setting, const Field& field,
                               const Environment& environment) {
  if (field.content == Content::kJson && !setting.json.empty()) return Words{setting.json};
  // Tools that save Trainer's arguments may write an empty mapping as `[]`.
  if (field.content == Content::kMapping && setting.shape == Shape::kList && setting.words.empty())
    return std::nullopt;
  check_shape(setting, field);
  if (asks_for_default(setting, field)) return std::nullopt;
  if (setting.is_flag() && setting.words.empty()) return Words{"true"};
  const auto unquoted = [&](const std::string& word) {
    return field.content == Content::kProse ? word : std::string(without_curly_quotes(word));
  };
  const bool splits = field.list && setting.shape == Shape::kScalar;
  Words words;
  for (const std::string& word : setting.words) {
    // Quotes around the whole word come off first, unless each item has its own.
    const bool one_item = word.find(',') == std::string::npos;
    const std::string whole = one_item ? unquoted(word) : word;
    for (const auto& item : splits ? split_item(whole, field.content, environment) : Words{whole}) {
      const bool is_path = field.content == Content::kPath;
      words.push_back(is_path ? expand_home(unquoted(item), environment) : unquoted(item));
    }
  }
  return words;
}

void refuse_repeats(std::span<const Setting> settings, std::span<const Key> keys) {
  std::map<std::string_view, const Setting*> seen;
  for (const Setting& setting : settings) {
    if (setting.is_flag()) continue;
    const Key* key = find_key(keys, setting.name);
    const auto [first, is_new] =
        seen.emplace(key != nullptr ? key->name : std::string_view(setting.name), &setting);
    if (!is_new) {
      throw InputError("{} is set twice; remove it here or at {}", setting.label(),
                       first->second->label());
    }
  }
}

/// The value that a key ends up with, and the setting to blame if it is wrong.
struct Assignment {
  const Setting* setting = nullptr;
  std::optional<Words> words;

  void replace_or_extend(const Setting& next, std::optional<Words> more, const Field& field) {
    if (field.list && words && more && setting->is_flag()) {
      words->insert(words->end(), more->begin(), more->end());
    } else {
      words = std::move(more);
    }
    setting = &next;
  }
};

void note_other_reporters(Words names, Invocation& invocation) {
  std::erase_if(names, std::not_fn(fields::is_other_reporter));
  if (names.empty()) return;
  invocation.notes.push_back(fmt::format(
      "report_to: nothing is sent to {}; the metrics are in metrics.jsonl and report.html",
      fmt::join(names, ", ")));
}

void apply_trainer_flags(const std::map<std::string, const Setting*>& flags,
                         Invocation& invocation) {
  Words ignored;
  for (const auto& [name, setting] : flags) {
    if (std::string note = apply_trainer_flag(*setting, invocation); note.empty()) {
      ignored.push_back(name);
    } else {
      invocation.notes.push_back(std::move(note));
    }
  }
  if (invocation.job.evaluation.do_eval && !flags.contains("do_train") &&
      invocation.command == Command::kTrain) {
    invocation.notes.emplace_back(
        "unlike run_clm.py, this trains without do_train; `train eval` evaluates only");
  }
  if (!ignored.empty()) {
    invocation.notes.push_back(
        fmt::format("these Trainer flags change nothing here: {}", fmt::join(ignored, ", ")));
  }
}

}  // namespace

std::string expand_home(const std::string& path, const Environment& environment) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const auto home = environment.get("HOME");
  if (!home || home->empty()) throw InputError("cannot expand {}: HOME is not set", path);
  return *home + path.substr(1);
}

void apply_settings(std::vector<Setting> settings, const Environment& environment, TaskList tasks,
                    CommandLine& invocation) {
  const std::vector<Key> keys = key_list(invocation.job, tasks);
  refuse_repeats(settings, keys);
  std::map<const Key*, Assignment> assignments;
  std::map<std::string, const Setting*> trainer_flags;
  for (Setting& setting : settings) {
    setting = expand_shorthand(std::move(setting));
    if (const Key* key = find_key(keys, setting.name)) {
      assignments[key].replace_or_extend(setting, words_for(setting, key->field, environment),
                                         key->field);
    } else if (is_trainer_flag(setting.name)) {
      trainer_flags[setting.name] = &setting;
    } else {
      refuse_unknown(setting, keys);
    }
  }
  for (const auto& [key, assignment] : assignments) {
    if (!assignment.words) continue;
    if (!key->field.set(*assignment.words)) {
      throw InputError("{} must be {}, not '{}'", assignment.setting->label(), key->field.expects,
                       fmt::join(*assignment.words, ","));
    }
    invocation.given.emplace(key->name);
    if (assignment.setting->is_flag()) invocation.flags.emplace(key->name);
    if (key->name == "report_to") note_other_reporters(*assignment.words, invocation);
  }
  apply_trainer_flags(trainer_flags, invocation);
}

}  // namespace lockstep
