#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lockstep/job/job.h"
#include "setting.h"

// The arguments of Hugging Face's Trainer and run_clm.py that are not keys here.

namespace lockstep {

/// A flag that would change the result, so only values that do nothing are accepted.
struct UnsupportedFlag {
  std::string_view name;
  /// Its value that does nothing, if it has one besides being unset.
  std::string_view neutral;
  std::string_view advice = {};
};

/// An older switch that stands for a key's value.
struct Shorthand {
  std::string_view name;
  std::string_view key;
  std::string_view value;
};

std::span<const std::string_view> harmless_trainer_flags();
std::span<const UnsupportedFlag> unsupported_trainer_flags();
std::span<const Shorthand> trainer_shorthands();
std::vector<std::string_view> trainer_flag_names();

bool is_trainer_flag(std::string_view name);

/// What a shorthand that is switched on stands for; any other setting as it is.
Setting expand_shorthand(Setting setting);

/// Throws InputError unless this Trainer flag changes nothing in the job.
void check_trainer_flag(const Setting& setting, const Job& job);

}  // namespace lockstep
