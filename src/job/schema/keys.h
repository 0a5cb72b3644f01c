#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "field.h"
#include "lockstep/job/detail/task_rules.h"

namespace lockstep {

enum class Effect {
  kResult,  // Decides the saved model, so it must not change on resume.
  kFree,
  kOneRun,  // Steers one launch, so the saved job leaves it out.
};

struct Key {
  std::string_view name;
  Field field;
  Effect effect;
  std::string_view help;
  /// The default in words, where the field is unset by default.
  std::string_view automatic = {};
  std::vector<std::string_view> aliases = {};
};

struct KeyGroup {
  std::string_view title;
  std::vector<Key> keys;
};

/// The one table behind job files, flags, `--help` and the reference, bound to the members of
/// `job`. The tasks decide which values `task` and `metric_for_best_model` accept.
std::vector<KeyGroup> key_groups(Job& job, TaskList tasks = task_kind_rules());

/// The same keys in one list.
std::vector<Key> key_list(Job& job, TaskList tasks = task_kind_rules());

/// The key with this name or alias, or null.
const Key* find_key(std::span<const Key> keys, std::string_view name);

}  // namespace lockstep
