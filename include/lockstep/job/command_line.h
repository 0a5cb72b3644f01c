#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/environment.h"
#include "lockstep/job/job.h"

namespace lockstep {

enum class Command {
  kTrain,
  kEval,
  kScore,
  kGenerate,
  kTokenize,
  kDoctor,
  kHelp,
  kVersion,
  kPlan,
  kPreview,
  kCompare
};

struct Invocation {
  Command command = Command::kTrain;
  Job job;
  /// The keys that the user set, by their main names.
  std::set<std::string> given;
  /// For the log, such as the Trainer flags that change nothing here.
  std::vector<std::string> notes;
};

/// Reads `[command] [job.yaml] [--key value ...]` (no program name) and checks the result for that
/// command. Throws InputError.
Invocation parse_command_line(std::span<const std::string> arguments,
                              const Environment& environment);

std::string help_text();

/// The Markdown page that documents every key.
std::string key_reference();

/// The job with its defaults filled in, as a file that runs again as it is.
std::string to_yaml(const Job& job);

/// Every key's value in a canonical spelling; "" for an unset one.
std::map<std::string, std::string> all_keys(const Job& job);

/// The part of `all_keys` that affects the trained model. Two jobs are the same when these agree.
/// The batch keys are left out: a run records its global batch size itself.
std::map<std::string, std::string> result_keys(const Job& job);

}  // namespace lockstep
