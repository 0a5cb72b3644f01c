#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/base/heartbeat.h"
#include "lockstep/job/job.h"
#include "lockstep/text/detail/chat_template.h"

namespace lockstep {

/// A prompt for each row of `input_file`, or for each line of a text file, in order. The column is
/// `prompt_column`, else `prompt`, else the only one. Logs its warnings. Throws InputError, also
/// for a blank prompt.
std::vector<std::string> read_prompts(const std::filesystem::path& input_file,
                                      const DataSettings& settings,
                                      const std::string& prompt_column,
                                      const Heartbeat& heartbeat = no_heartbeat);

/// For each row, its messages up to the last user's turn. Empty if the file holds no chats.
std::vector<Chat> read_chat_prompts(const Job& job, const Heartbeat& heartbeat = no_heartbeat);

}  // namespace lockstep
