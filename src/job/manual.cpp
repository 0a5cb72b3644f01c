#include <fmt/ranges.h>

#include <sstream>

#include "keys.h"
#include "lockstep/job/command_line.h"
#include "trainer_flags.h"

namespace lockstep {
namespace {

constexpr std::string_view kUsage = R"(Usage:
  mpirun -np N train job.yaml [--key value ...]    train on N ranks, one per GPU
  train [job.yaml] [--key value ...]               train on one rank
  train eval [job.yaml] --model_name_or_path M --validation_file F
                                                   print metrics as one JSON object
  train score [job.yaml] --model_name_or_path M --input_file F
                                                   print a JSON line for each pair
  train generate --model_name_or_path M --prompt TEXT
                                                   print the continuation
  train tokenize --model_name_or_path M --input_file F.jsonl
                                                   print the token ids of each line
  train doctor                                     check what this machine can do
  train --help | --version

A job file is flat YAML. Every key is also a flag (--key value, --key=value, a bare --key for
true, lists as 1,2,3), and flags win. Results go to stdout, logs to stderr.

Exit codes: 0 done; 1 failed while running; 2 bad job, data or model; 75 stopped early with a
checkpoint, so the same command goes on.
)";

constexpr std::string_view kIntroduction = R"(# Job keys

<!-- Generated from src/job/keys.cpp and src/job/manual.cpp by
     `build/cpu/job_probe --reference > docs/keys.md`. -->

A job file is flat YAML: one `key: value` per line. Every key is also a flag, and flags win.

| To give | In a job file | As a flag |
|---|---|---|
| A value | `learning_rate: 2e-5` | `--learning_rate 2e-5`, `--learning_rate=2e-5` |
| True | `bf16: true` | `--bf16`, `--bf16 true` |
| False | `shuffle: false` | `--shuffle false`, `--no_shuffle` |
| A list | `devices: [1, 2]` | `--devices 1,2`, `--devices 1 2`, `--devices 1 --devices 2` |
| A list item with a comma | `column_names: ["a,b", c]` | `--column_names 'a\,b,c'` |
| Text with brackets | `pad_token: "[PAD]"` | `--pad_token '[PAD]'` |
| The default again | `max_steps:` | `--max_steps=` |

Commas never split a sample prompt or the path of a file that exists. Relative paths start at the
working directory, and `~` is the home folder. A share is a part of all the run's steps, so
`eval_steps: 0.25` evaluates four times.

Keys marked **R** decide the resulting model. Two jobs are the same when they agree on those keys,
and only the same job resumes a checkpoint. The others may change on resume, as long as the global
batch size stays.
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

std::string trainer_reference() {
  std::string page = "\n## Trainer flags\n\n";
  page += wrapped(
      fmt::format("These arguments of Hugging Face's `TrainingArguments` and `run_clm.py` change "
                  "nothing here and are accepted with a note: `{}`.",
                  fmt::join(harmless_trainer_flags(), "`, `")),
      "");
  page += "\nThese stand for a key:\n\n| Flag | Means |\n|---|---|\n";
  for (const Shorthand& flag : trainer_shorthands()) {
    page += fmt::format("| `{}` | `{}: {}` |\n", flag.name, flag.key, flag.value);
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

std::string help_text() {
  Job defaults;
  std::string text(kUsage);
  for (const KeyGroup& group : key_groups(defaults)) {
    text += fmt::format("\n{}:\n", group.title);
    for (const Key& key : group.keys) {
      std::string about = fmt::format("{} Takes {}.", description_of(key), key.field.expects);
      if (const auto value = default_of(key); !value.empty()) about += " Default: " + value + ".";
      std::erase(about, '`');
      text += fmt::format("  --{}\n{}", key.name, wrapped(about, "      "));
    }
  }
  return text;
}

std::string key_reference() {
  Job defaults;
  std::string page(kIntroduction);
  for (const KeyGroup& group : key_groups(defaults)) {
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
