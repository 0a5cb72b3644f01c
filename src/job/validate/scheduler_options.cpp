#include "lockstep/job/detail/scheduler_options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "../parse/values.h"
#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using Options = std::map<std::string, std::string>;

/// As in transformers. An empty value is an option without a default.
Options default_options(Scheduler scheduler) {
  switch (scheduler) {
    case Scheduler::kCosine:
      return {{"num_cycles", "0.5"}};
    case Scheduler::kCosineWithRestarts:
      return {{"num_cycles", "1"}};
    case Scheduler::kPolynomial:
      return {{"lr_end", "1e-7"}, {"power", "1"}};
    case Scheduler::kInverseSqrt:
      return {{"timescale", ""}};
    case Scheduler::kCosineWithMinLr:
      return {{"num_cycles", "0.5"}, {"min_lr", ""}, {"min_lr_rate", ""}};
    case Scheduler::kCosineWarmupWithMinLr:
      return {{"num_cycles", "0.5"}, {"min_lr", ""}, {"min_lr_rate", ""}, {"warmup_lr_rate", ""}};
    case Scheduler::kWarmupStableDecay:
      return {{"num_decay_steps", ""},  {"num_stable_steps", ""}, {"warmup_type", "linear"},
              {"decay_type", "cosine"}, {"min_lr_ratio", "0"},    {"num_cycles", "0.5"}};
    case Scheduler::kReduceLrOnPlateau:
      return {{"mode", ""},
              {"factor", "0.1"},
              {"patience", "10"},
              {"threshold", "1e-4"},
              {"threshold_mode", "rel"},
              {"cooldown", "0"},
              {"min_lr", "0"},
              {"eps", "1e-8"}};
    case Scheduler::kGreedy:
      return {{"mode", ""},           {"factor", "0.95"},        {"patience", "10"},
              {"threshold", "1e-6"},  {"threshold_mode", "abs"}, {"cooldown", "0"},
              {"warmup", "0"},        {"min_lr", "1e-3"},        {"max_lr", "1"},
              {"eps", "1e-8"},        {"smooth", "false"},       {"window_size", "50"},
              {"reset_start", "500"}, {"verbose", "false"}};
    default:
      return {};
  }
}

/// Empty for an option that takes a number.
Words choices_of(const std::string& name) {
  if (name.ends_with("_type")) return {"linear", "cosine", "1-sqrt"};
  if (name == "mode") return {"min", "max"};
  if (name == "threshold_mode") return {"rel", "abs"};
  if (name == "smooth" || name == "verbose") return {"true", "false"};
  return {};
}

void check_option(const std::string& name, const std::string& value) {
  const auto expect = [&](bool holds, std::string_view expected) {
    if (!holds)
      throw InputError("lr_scheduler_kwargs: {} must be {}, not '{}'", name, expected, value);
  };
  if (const Words choices = choices_of(name); !choices.empty()) {
    expect(std::ranges::count(choices, value) > 0,
           fmt::format("one of {}", fmt::join(choices, ", ")));
    return;
  }
  const double number = parse_number(value).value_or(-1);
  expect(number >= 0, "a number, 0 or more");
  if (name == "factor") expect(number > 0 && number < 1, "between 0 and 1");
  if (name == "timescale" || name == "window_size") expect(number >= 1, "1 or more");
}

}  // namespace

SchedulerOptions::SchedulerOptions(const ScheduleSettings& settings)
    : values_(default_options(settings.lr_scheduler_type)) {
  for (const auto& [name, value] : settings.lr_scheduler_kwargs) {
    if (!values_.contains(name)) {
      throw InputError(
          "lr_scheduler_kwargs: this lr_scheduler_type has no option {}; it has {}", name,
          values_.empty() ? "none" : fmt::to_string(fmt::join(std::views::keys(values_), ", ")));
    }
    check_option(name, value);
    values_[name] = value;
  }
  check_together(settings);
}

void SchedulerOptions::check_together(const ScheduleSettings& settings) const {
  if (values_.contains("min_lr_rate") &&
      number("min_lr").has_value() == number("min_lr_rate").has_value())
    throw InputError(
        "lr_scheduler_kwargs must hold either min_lr or min_lr_rate for this lr_scheduler_type");
  if (values_.contains("num_decay_steps") && !number("num_decay_steps"))
    throw InputError("lr_scheduler_kwargs must hold num_decay_steps for this lr_scheduler_type");
  if (number("lr_end") >= settings.learning_rate)
    throw InputError("lr_scheduler_kwargs: lr_end must be less than learning_rate");
}

std::optional<double> SchedulerOptions::number(const std::string& name) const {
  return parse_number(word(name));
}

std::string SchedulerOptions::word(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : "";
}

}  // namespace lockstep
