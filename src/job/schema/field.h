#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../parse/values.h"
#include "lockstep/job/detail/task_rules.h"

namespace lockstep {

/// What a field's words are, which decides how they are split, expanded and quoted.
enum class Content {
  kSwitch,
  kNumber,
  kName,
  kPath,     // `~` expands.
  kToken,    // Brackets belong to it, as in `[SEP]`.
  kProse,    // Commas and quotes belong to it too.
  kMapping,  // One word, such as `{a: 1}`; a job file may nest it.
  kJson,     // The same, but its values keep their types and may nest.
  kSecret,   // No message may quote it.
};

/// One member of a Job, seen as text. It refers to that Job, which must outlive it.
struct Field {
  Content content;
  /// Completes "the key must be ...".
  std::string expects;
  /// False when the words are not what it expects. A scalar gets exactly one.
  std::function<bool(const Words&)> set;
  std::function<Words()> get;
  bool list = false;
  /// A flag without a value means `true`.
  bool bare = false;
};

/// The numbers that a key allows.
struct Limit {
  std::string_view wording;
  bool (*holds)(double);
};

namespace fields {

Field toggle(bool& member);
Field toggle(std::optional<bool>& member);
/// `auto` leaves `member` false.
Field toggle_or_auto(bool& member, bool& automatic);
Field whole(std::int64_t& member, Limit limit);
Field whole(std::optional<std::int64_t>& member, Limit limit);
Field whole(std::uint64_t& member);
Field number(double& member, Limit limit);
Field number(std::optional<double>& member, Limit limit);
Field text(std::string& member, Content content = Content::kName);
Field path(std::filesystem::path& member);
Field list(Words& member, Content content = Content::kName);
/// Reads as unset, so that nothing can print or save it.
Field secret(std::string& member);
Field mapping(std::map<std::string, std::string>& member);
/// A YAML mapping of any values, kept as JSON.
Field json_object(std::string& member);
/// Sets the one whose losses have that name.
Field loss(std::optional<PairLoss>& pairs, std::optional<PreferenceLoss>& preferences);
Field interval(std::vector<double>& member);
Field weights(std::vector<double>& member);
Field devices(Words& member);
/// Bytes, or transformers' `5GB` and `500MiB`.
Field byte_size(std::optional<std::int64_t>& member);
Field gpus(std::string& member);
Field task(Job& job, TaskList tasks);
Field metric(std::string& member, TaskList tasks);
Field resume(OutputSettings& output);
Field reporters(OutputSettings& output);
/// Whether `report_to` accepts this one of Trainer's integrations without writing to it.
bool is_other_reporter(const std::string& word);

/// The spellings of one choice, the main one first.
using Spellings = std::vector<std::string_view>;

/// One of `options`, by position.
Field choice(std::vector<Spellings> options, std::function<void(std::size_t)> set,
             std::function<std::optional<std::size_t>()> get);

/// `options` are in the order of the enumerators. `Member` is the enum or an optional of it.
template <class Enum, class Member>
Field choice(Member& member, std::vector<Spellings> options) {
  return choice(
      std::move(options), [&member](std::size_t index) { member = static_cast<Enum>(index); },
      [&member]() -> std::optional<std::size_t> {
        const std::optional<Enum> value = member;
        if (!value) return std::nullopt;
        return static_cast<std::size_t>(*value);
      });
}

}  // namespace fields
}  // namespace lockstep
