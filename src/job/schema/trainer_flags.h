#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "../parse/setting.h"
#include "lockstep/job/command_line.h"

// The arguments of Hugging Face's Trainer and run_clm.py that are not keys here.

namespace lockstep {

/// A flag that would change the result, so only its no-op values are accepted.
struct UnsupportedFlag {
  std::string_view name;
  /// The flag's no-op value, if it has one besides being unset.
  std::string_view neutral;
  std::string_view advice = {};
};

/// A flag that is accepted, but does not do here what it does in Trainer.
struct ExplainedFlag {
  std::string_view name;
  /// The values that get the note. Besides `neutral`, they are the only ones accepted.
  std::vector<std::string_view> values;
  std::string_view neutral;
  std::string_view note;
};

/// A flag that is an alias for a key and value, such as `use_cpu` for `devices: cpu`.
struct Shorthand {
  std::string_view name;
  std::string_view key;
  std::string_view value;
  /// The flag's value that means this.
  std::string_view given = "true";
};

std::span<const std::string_view> harmless_trainer_flags();
std::span<const UnsupportedFlag> unsupported_trainer_flags();
std::span<const ExplainedFlag> explained_trainer_flags();
std::span<const Shorthand> trainer_shorthands();
std::vector<std::string_view> trainer_flag_names();

bool is_trainer_flag(std::string_view name);

/// Expands a shorthand; returns any other setting unchanged.
Setting expand_shorthand(Setting setting);

/// Throws InputError if this Trainer flag would change the result and cannot be honoured. Returns
/// its note, or nothing for a flag that changes nothing.
std::string apply_trainer_flag(const Setting& setting, Invocation& invocation);

}  // namespace lockstep
