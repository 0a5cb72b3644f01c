#include "field.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "../parse/yaml.h"
#include "lockstep/base/strings.h"
#include "lockstep/job/detail/gpu_models.h"

namespace lockstep::fields {
namespace {

std::optional<std::int64_t> parse_whole(std::string_view text) {
  constexpr double kLargestExact = 9e15;
  const auto value = parse_number(text);
  if (!value || *value != std::floor(*value) || std::abs(*value) > kLargestExact) {
    return std::nullopt;
  }
  return static_cast<std::int64_t>(*value);
}

/// Seeds use all 64 bits, more than a double holds.
std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  return parse_exact<std::uint64_t>(digits);
}

std::optional<std::int64_t> parse_byte_size(std::string_view text) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({{"kb", 1e3},
                                                                              {"mb", 1e6},
                                                                              {"gb", 1e9},
                                                                              {"tb", 1e12},
                                                                              {"kib", 0x1p10},
                                                                              {"mib", 0x1p20},
                                                                              {"gib", 0x1p30},
                                                                              {"tib", 0x1p40},
                                                                              {"b", 1},
                                                                              {"", 1}});
  const std::string lower = ascii_lower(trimmed(text));
  const auto& [suffix, unit] =
      *std::ranges::find_if(kUnits, [&](const auto& one) { return lower.ends_with(one.first); });
  const std::string_view digits = std::string_view(lower).substr(0, lower.size() - suffix.size());
  const double bytes = parse_number(trimmed(digits)).value_or(0) * unit;
  if (bytes < 1 || bytes > 0x1p62) return std::nullopt;
  return static_cast<std::int64_t>(bytes);
}

template <class Value>
auto within(std::optional<Value> (*parse)(std::string_view), Limit limit) {
  return [=](std::string_view text) {
    const auto value = parse(text);
    return value && limit.holds(static_cast<double>(*value)) ? value : std::nullopt;
  };
}

/// `Member` is a bool, a number, or an optional of either.
template <class Member, class Parse>
Field scalar(Member& member, Content content, std::string expects, Parse parse) {
  using Parsed = decltype(parse(""));
  const auto set = [&member, parse](const Words& words) {
    const Parsed value = parse(words.front());
    if (value) member = typename Parsed::value_type{*value};
    return value.has_value();
  };
  const auto get = [&member] {
    const Parsed value = member;
    return value ? Words{fmt::format("{}", *value)} : Words{};
  };
  return {content, std::move(expects), set, get, false, content == Content::kSwitch};
}

template <class Member>
Field whole_within(Member& member, Limit limit) {
  return scalar(member, Content::kNumber, fmt::format("a whole number{}", limit.wording),
                within(parse_whole, limit));
}

template <class Member>
Field number_within(Member& member, Limit limit) {
  return scalar(member, Content::kNumber, fmt::format("a number{}", limit.wording),
                within(parse_number, limit));
}

Words unless_empty(const std::string& word) { return word.empty() ? Words{} : Words{word}; }

/// An index (`1`, or PyTorch's `cuda:1`) or a UUID.
std::optional<std::string> parse_gpu(std::string_view word) {
  if (word.starts_with("GPU-") || word.starts_with("MIG-")) return std::string(word);
  constexpr std::string_view kPrefix = "cuda:";
  if (word.starts_with(kPrefix)) word.remove_prefix(kPrefix.size());
  const auto index = parse_unsigned(word);
  if (!index) return std::nullopt;
  return std::to_string(*index);
}

}  // namespace

Field toggle(bool& member) {
  return scalar(member, Content::kSwitch, "true or false", parse_switch);
}

Field toggle(std::optional<bool>& member) {
  return scalar(member, Content::kSwitch, "true or false", parse_switch);
}

Field toggle_or_auto(bool& member, bool& automatic) {
  Field field = toggle(member);
  field.expects = "true, false or auto";
  field.set = [&automatic, plain = field.set](const Words& words) {
    automatic = ascii_lower(trimmed(words.front())) == "auto";
    return plain(automatic ? Words{"false"} : words);
  };
  field.get = [&automatic, plain = field.get] { return automatic ? Words{"auto"} : plain(); };
  return field;
}

Field whole(std::int64_t& member, Limit limit) { return whole_within(member, limit); }

Field whole(std::optional<std::int64_t>& member, Limit limit) {
  return whole_within(member, limit);
}

Field whole(std::uint64_t& member) {
  return scalar(member, Content::kNumber, "a whole number, 0 or more", parse_unsigned);
}

Field number(double& member, Limit limit) { return number_within(member, limit); }

Field number(std::optional<double>& member, Limit limit) { return number_within(member, limit); }

Field text(std::string& member, Content content) {
  const auto set = [&member](const Words& words) {
    member = words.front();
    return true;
  };
  return {content, "text", set, [&member] { return unless_empty(member); }};
}

Field path(std::filesystem::path& member) {
  const auto set = [&member](const Words& words) {
    member = words.front();
    return true;
  };
  return {Content::kPath, "a path", set, [&member] { return unless_empty(member.string()); }};
}

Field list(Words& member, Content content) {
  // A column may have no name and a prompt no text; a path or a token cannot be empty.
  const bool may_be_empty = content == Content::kName || content == Content::kProse;
  const auto set = [&member, may_be_empty](const Words& words) {
    member = words;
    return may_be_empty || std::ranges::none_of(words, &std::string::empty);
  };
  const char* expects = content == Content::kPath ? "a path, a glob or a list of them" : "a list";
  return {content, expects, set, [&member] { return member; }, true};
}

Field secret(std::string& member) {
  const auto set = [&member](const Words& words) {
    // As in huggingface_hub, `true` asks for the stored one.
    member =
        means_unset(words.front()) || parse_switch(words.front()) ? "" : trimmed(words.front());
    return true;
  };
  return {Content::kSecret, "text", set, [] { return Words(); }, false, true};
}

Field mapping(std::map<std::string, std::string>& member) {
  const auto set = [&member](const Words& words) {
    const auto entries = means_unset(words.front()) ? Mapping() : parse_yaml_mapping(words.front());
    member.clear();
    // One spelling for each value, as jobs are compared by their text.
    for (const auto& [name, value] : entries.value_or(Mapping())) {
      const auto number = parse_number(value);
      if (!means_unset(value))
        member[name] = number ? fmt::format("{}", *number) : ascii_lower(value);
    }
    return entries.has_value();
  };
  const auto get = [&member] { return member.empty() ? Words() : Words{yaml_mapping(member)}; };
  return {Content::kMapping, "a mapping, such as {min_lr: 1e-6}", set, get};
}

Field json_object(std::string& member) {
  const auto set = [&member](const Words& words) {
    const auto json = means_unset(words.front()) ? "{}" : yaml_mapping_as_json(words.front());
    member = json == "{}" ? "" : json.value_or("");
    return json.has_value();
  };
  const auto get = [&member] { return member.empty() ? Words() : Words{member}; };
  return {Content::kJson, "a mapping, such as {enable_thinking: false}", set, get};
}

Field loss(std::optional<PairLoss>& pairs, std::optional<PreferenceLoss>& preferences) {
  std::vector<Spellings> options = {
      {"bce"},    {"mse"},     {"cross_entropy"}, {"multiple_negatives"},
      {"lambda"}, {"listnet"}, {"ranknet"},       {"margin_mse"}};
  const std::size_t pair_losses = options.size();
  options.insert(options.end(), {{"sigmoid"}, {"hinge"}, {"ipo"}});
  const auto set = [&, pair_losses](std::size_t index) {
    pairs.reset();
    preferences.reset();
    if (index < pair_losses) pairs = static_cast<PairLoss>(index);
    if (index >= pair_losses) preferences = static_cast<PreferenceLoss>(index - pair_losses);
  };
  const auto get = [&, pair_losses]() -> std::optional<std::size_t> {
    if (preferences) return pair_losses + static_cast<std::size_t>(*preferences);
    return pairs ? std::optional(static_cast<std::size_t>(*pairs)) : std::nullopt;
  };
  return choice(std::move(options), set, get);
}

Field interval(std::vector<double>& member) {
  const auto set = [&member](const Words& words) {
    if (words.size() != 2) return false;
    const auto low = parse_number(words[0]);
    const auto high = parse_number(words[1]);
    if (!low || !high || *low >= *high) return false;
    member = {*low, *high};
    return true;
  };
  const auto get = [&member] {
    return Words{fmt::format("{}", member.at(0)), fmt::format("{}", member.at(1))};
  };
  return {Content::kNumber, "two numbers, the lower first", set, get, true};
}

Field weights(std::vector<double>& member) {
  const auto set = [&member](const Words& words) {
    member.resize(words.size());
    std::ranges::transform(words, member.begin(),
                           [](const std::string& word) { return parse_number(word).value_or(-1); });
    const double sum = std::accumulate(member.begin(), member.end(), 0.0);
    return member.empty() || (std::ranges::min(member) >= 0 && sum > 0 && std::isfinite(sum));
  };
  const auto get = [&member] {
    Words words(member.size());
    std::ranges::transform(member, words.begin(), [](double x) { return fmt::format("{}", x); });
    return words;
  };
  return {Content::kNumber, "a list of numbers, 0 or more and not all 0", set, get, true};
}

Field devices(Words& member) {
  const auto set = [&member](const Words& words) {
    // A repeated flag repeats the word.
    const bool one_word = std::set(words.begin(), words.end()).size() == 1;
    const std::string kind = one_word ? ascii_lower(words.front()) : "";
    if (kind == "auto" || kind == "cpu" || kind == "cuda" || kind == "gpu") {
      member = {kind == "gpu" ? "cuda" : kind};
      return true;
    }
    member.clear();
    for (const std::string& word : words) {
      const auto gpu = parse_gpu(word);
      if (!gpu) return false;
      member.push_back(*gpu);
    }
    return !member.empty();
  };
  return {Content::kName, "auto, cpu, cuda, or a list of GPU indices or UUIDs", set,
          [&member] { return member; }, true};
}

Field byte_size(std::optional<std::int64_t>& member) {
  return scalar(member, Content::kNumber, "a size, such as 5GB or 500MiB", parse_byte_size);
}

Field gpus(std::string& member) {
  Field field = text(member);
  Spellings names;
  for (const GpuModel& model : gpu_models()) names.push_back(model.name);
  field.expects = fmt::format("a count and a GPU or its memory, as in 8xH100 or 4x48GB (GPUs: {})",
                              fmt::join(names, ", "));
  field.set = [plain = field.set](const Words& words) {
    return parse_gpu_request(words.front()) && plain(words);
  };
  return field;
}

Field task(Job& job, TaskList tasks) {
  std::vector<Spellings> names;
  for (const TaskRules& rules : tasks) names.push_back({rules.name});
  Field field =
      choice(names, [&job, names](std::size_t index) { set_task(job, names[index][0]); }, nullptr);
  field.get = [&job] { return Words{task_name(job)}; };
  return field;
}

Field metric(std::string& member, TaskList tasks) {
  Spellings names;
  for (const TaskRules& rules : tasks) {
    for (const MetricRule& rule : rules.metrics) {
      if (std::ranges::count(names, rule.name) == 0) names.push_back(rule.name);
    }
  }
  const auto set = [&member, names](const Words& words) {
    constexpr std::string_view kPrefix = "eval_";
    member = ascii_lower(words.front());
    if (member.starts_with(kPrefix)) member.erase(0, kPrefix.size());
    return std::ranges::find(names, member) != names.end();
  };
  return {Content::kName, fmt::format("one of {}", fmt::join(names, ", ")), set,
          [&member] { return unless_empty(member); }};
}

Field resume(OutputSettings& output) {
  const auto set = [&output](const Words& words) {
    const auto choice = means_unset(words.front()) ? true : parse_switch(words.front());
    output.resume = choice.value_or(true);
    output.resume_requested = choice == true && !means_unset(words.front());
    output.resume_from_checkpoint = choice ? "" : words.front();
    return true;
  };
  const auto get = [&output] {
    if (output.resume_requested) return Words{"true"};
    return unless_empty(output.resume ? output.resume_from_checkpoint.string() : "false");
  };
  return {Content::kPath, "true, false or a path", set, get, false, true};
}

bool is_other_reporter(const std::string& word) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"azure_ml", "clearml", "codecarbon", "comet_ml", "dagshub", "dvclive", "flyte", "kubeflow",
       "neptune", "swanlab", "trackio", "wandb"});
  return std::ranges::count(kNames, ascii_lower(word)) > 0;
}

Field reporters(OutputSettings& output) {
  const auto set = [&output](const Words& words) {
    output.report_to_tensorboard = output.report_to_mlflow = false;
    for (const std::string& word : words) {
      const std::string name = ascii_lower(word);
      if (name == "tensorboard" || name == "all") {
        output.report_to_tensorboard = true;
      } else if (name == "mlflow") {
        output.report_to_mlflow = true;
      } else if (name != "none" && !is_other_reporter(name)) {
        return false;
      }
    }
    return true;
  };
  const auto get = [&output] {
    Words names;
    if (output.report_to_tensorboard) names.emplace_back("tensorboard");
    if (output.report_to_mlflow) names.emplace_back("mlflow");
    return names.empty() ? Words{"none"} : names;
  };
  return {Content::kName, "any of mlflow, tensorboard, all or none", set, get, true};
}

Field choice(std::vector<Spellings> options, std::function<void(std::size_t)> set,
             std::function<std::optional<std::size_t>()> get) {
  Words names;
  for (const Spellings& option : options) names.emplace_back(option.front());
  auto set_by_name = [options = std::move(options), set = std::move(set)](const Words& words) {
    const std::string name = ascii_lower(words.front());
    for (std::size_t index = 0; index < options.size(); ++index) {
      if (std::ranges::find(options[index], name) == options[index].end()) continue;
      set(index);
      return true;
    }
    return false;
  };
  auto get_name = [names, get = std::move(get)] {
    const auto index = get();
    return index ? Words{names.at(*index)} : Words{};
  };
  return {Content::kName, fmt::format("one of {}", fmt::join(names, ", ")), std::move(set_by_name),
          std::move(get_name)};
}

}  // namespace lockstep::fields
