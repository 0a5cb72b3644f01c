#pragma once

#include <gmock/gmock.h>

#include <sstream>
#include <string>
#include <vector>

#include "lockstep/base/error.h"
#include "lockstep/job/command_line.h"
#include "support/scratch.h"

namespace lockstep::testing {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Words = std::vector<std::string>;

inline constexpr const char* kTrainable = "--model_name_or_path m --train_file t --output_dir o ";

/// `line` is split at spaces; the words of `more` are passed as they are.
inline Invocation parse(const std::string& line, const Words& more = {}) {
  Words words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  words.insert(words.end(), more.begin(), more.end());
  return parse_command_line(words, Environment(Environment::Variables{{"HOME", "/home/ada"}}));
}

/// A training job with these flags besides the required ones.
inline Job job_with(const std::string& flags, const Words& more = {}) {
  return parse(kTrainable + flags, more).job;
}

inline Invocation parse_file(const std::string& command, const std::string& yaml,
                             const std::string& flags = "") {
  const Scratch scratch;
  return parse(command + " " + scratch.write("job.yaml", yaml).string() + " " + flags);
}

template <class Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(accepted)";
}

inline std::string refusal(const std::string& line, const Words& more = {}) {
  return refusal_of([&] { parse(line, more); });
}

struct Refused {
  const char* input;
  const char* message;
};

}  // namespace lockstep::testing
