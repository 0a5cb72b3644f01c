#include <fmt/ranges.h>

#include <array>
#include <sstream>

#include "keys.h"
#include "lockstep/job/command_line.h"
#include "lockstep/job/detail/command_keys.h"
#include "trainer_flags.h"

namespace lockstep {
namespace {

struct Usage {
  Command command;
  std::string_view text;
};

constexpr auto kUsages = std::to_array<Usage>({
    {Command::kTrain,
     R"(  mpirun -np N train job.yaml [--key value ...]    train on N ranks, one per GPU
  train [job.yaml] [--key value ...]               train on one rank
)"},
    {Command::kPlan,
     R"(  train plan job.yaml [--gpus 8xH100] [--as_json]  estimate the memory and time on those GPUs
)"},
    {Command::kPreview,
     R"(  train preview job.yaml [--as_json]               show the first examples as the model sees them
)"},
    {Command::kEval, R"(  train eval [job.yaml] --model_name_or_path M --validation_file F
                                                   print metrics as one JSON object
)"},
    {Command::kScore, R"(  train score [job.yaml] --model_name_or_path M --input_file F
                                                   print a JSON line for each pair or text
)"},
    {Command::kGenerate, R"(  train generate --model_name_or_path M --prompt TEXT
                                                   print the continuation
  train generate --model_name_or_path M --input_file F
                                                   print a JSON line for each prompt
)"},
    {Command::kTokenize, R"(  train tokenize --model_name_or_path M --input_file F.jsonl
                                                   print the token ids of each line
)"},
    {Command::kCompare,
     R"(  train compare RUN RUN... [--as_json]             show how runs differ, and write compare.html
)"},
    {Command::kDoctor,
     R"(  train doctor                                     check what this machine can do
)"},
    {Command::kHelp,
     R"(  train COMMAND --help                             list that command's keys only
  train --help | --version
)"},
});

/// Without a command, of all.
std::string usage_of(std::optional<Command> command) {
  std::string text;
  for (const Usage& usage : kUsages) {
    if (!command || usage.command == command) text += usage.text;
  }
  return text;
}

constexpr std::string_view kBasics = R"(
A job file is flat YAML. Every key is also a flag (--key value, --key=value, a bare --key for
true, lists as 1,2,3), and flags override the file. Results go to stdout, logs to stderr.

Exit codes: 0 done; 1 failed while running; 2 bad job, data or model; 75 stopped early with a
checkpoint, and the same command resumes.
)";

constexpr std::string_view kIntroduction = R"(# Job keys

<!-- Generated from src/job/schema/keys.cpp and src/job/schema/manual.cpp by
     `build/cpu/keys_probe > docs/keys.md`. -->

A job file is flat YAML: one `key: value` per line. Every key is also a command-line flag, and
flags override the file.

| To give | In a job file | As a flag |
|---|---|---|
| A value | `learning_rate: 2e-5` | `--learning_rate 2e-5`, `--learning_rate=2e-5` |
| True | `bf16: true` | `--bf16`, `--bf16 true` |
| False | `shuffle: false` | `--shuffle false`, `--no_shuffle` |
| A list | `devices: [1, 2]` | `--devices 1,2`, `--devices 1 2`, `--devices 1 --devices 2` |
| A list item with a comma | `column_names: ["a,b", c]` | `--column_names 'a\,b,c'` |
| Text with brackets | `pad_token: "[PAD]"` | `--pad_token '[PAD]'` |
| Reset to the default | `max_steps:` | `--max_steps=` |

A sample prompt, or the path of an existing file, is never split at commas. Relative paths are
resolved from the working directory, and `~` is the home folder. Where a key takes a "share", that
is a fraction of the run's total steps, so `eval_steps: 0.25` evaluates four times.

Keys marked **R** affect the result, that is, the trained model. Two jobs count as the same job when
they agree on those keys, and only the same job can resume a checkpoint. The other keys may change
on resume, as long as the global batch size stays the same.

`train COMMAND --help` lists the keys that a command reads. A flag that the command would ignore gets a
warning, and an input that it would ignore, such as `--input_file` for `eval`, is an error. Keys in a job
file get neither, so one file serves all commands.
)";

/// Breaks text into indented lines of at most 100 columns.
std::string wrapped(const std::string& text, std::string_view indent) {
  constexpr std::size_t kColumns = 100;
  std::istringstream words(text);
  Words lines;
  for (std::string word; words >> word;) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > kColumns) {
      lines.push_back(std::string(indent) + word);
    } else {
      lines.back() += " " + word;
    }
  }
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

std::string default_of(const Key& key) {
  const Words words = key.field.get();
  if (words.empty()) return std::string(key.automatic);
  return fmt::format("`{}`", fmt::join(words, ","));
}

std::string description_of(const Key& key) {
  if (key.aliases.empty()) return std::string(key.help);
  return fmt::format("{} Also named `{}`.", key.help, fmt::join(key.aliases, "`, `"));
}

std::string keys_help(std::optional<Command> command, TaskList tasks) {
  Job defaults;
  std::string text;
  for (const KeyGroup& group : key_groups(defaults, tasks)) {
    std::string section;
    for (const Key& key : group.keys) {
      if (command && !reads_key(*command, key.name)) continue;
      std::string about = fmt::format("{} Takes {}.", description_of(key), key.field.expects);
      if (const auto value = default_of(key); !value.empty()) about += " Default: " + value + ".";
      std::erase(about, '`');
      section += fmt::format("  --{}\n{}", key.name, wrapped(about, "      "));
    }
    if (!section.empty()) text += fmt::format("\n{}:\n{}", group.title, section);
  }
  return text;
}

std::string trainer_reference() {
  std::string page = "\n## Trainer flags\n\n";
  page += wrapped(
      fmt::format("These arguments of Hugging Face's `TrainingArguments` and `run_clm.py` change "
                  "nothing here and are accepted with a note: `{}`.",
                  fmt::join(harmless_trainer_flags(), "`, `")),
      "");
  page += "\nThese work differently here, and a note says how:\n\n| Flag | Here |\n|---|---|\n";
  for (const ExplainedFlag& flag : explained_trainer_flags())
    page += fmt::format("| `{}` | {} |\n", flag.name, flag.note);
  page += "\nThese are shorthands for a key:\n\n| Flag | Means |\n|---|---|\n";
  for (const Shorthand& flag : trainer_shorthands()) {
    page += fmt::format("| `{}: {}` | `{}: {}` |\n", flag.name, flag.given, flag.key, flag.value);
  }
  page += "\nThese are not supported, so they are refused unless they are unset or do nothing:\n\n";
  page += "| Flag | Accepted value | Note |\n|---|---|---|\n";
  for (const UnsupportedFlag& flag : unsupported_trainer_flags()) {
    const std::string neutral = flag.neutral.empty() ? "" : fmt::format("`{}`", flag.neutral);
    page += fmt::format("| `{}` | {} | {} |\n", flag.name, neutral, flag.advice);
  }
  return page;
}

}  // namespace

std::string help_text() { return help_text(task_kind_rules()); }

std::string key_reference() { return key_reference(task_kind_rules()); }

std::string help_text(TaskList tasks) {
  return fmt::format("Usage:\n{}{}{}", usage_of(std::nullopt), kBasics,
                     keys_help(std::nullopt, tasks));
}

std::string help_text(Command command, TaskList tasks) {
  return fmt::format("Usage:\n{}{}{}", usage_of(command), kBasics, keys_help(command, tasks));
}

std::string key_reference(TaskList tasks) {
  Job defaults;
  std::string page(kIntroduction);
  for (const KeyGroup& group : key_groups(defaults, tasks)) {
    page += fmt::format("\n## {}\n\n", group.title);
    page += "| Key | R | Takes | Default | Meaning |\n|---|---|---|---|---|\n";
    for (const Key& key : group.keys) {
      page += fmt::format("| `{}` | {} | {} | {} | {} |\n", key.name,
                          key.effect == Effect::kResult ? "R" : "", key.field.expects,
                          default_of(key), description_of(key));
    }
  }
  return page + trainer_reference();
}

}  // namespace lockstep
