#include "template_choice.h"

#include <spdlog/spdlog.h>

#include "lockstep/data/detail/sources.h"
#include "lockstep/models/detail/chat_setup.h"

namespace lockstep {
namespace {

/// What any of the job's sources needs.
data::FoundLayout find_over_sources(data::FoundLayout (*find)(const Job&), const Job& job) {
  const auto sources =
      data::find_mixed_sources(job, [&](const Job& own) { return find(own).layout; });
  if (sources.empty()) return find(job);
  data::FoundLayout all;
  for (const data::SourceJob& source : sources) {
    const data::FoundLayout found = find(source.job);
    all.template_use = std::max(all.template_use, found.template_use);
    all.has_prompts = all.has_prompts || found.has_prompts;
  }
  return all;
}

}  // namespace

void choose_template(data::FoundLayout (*find)(const Job&), const Job& job, ModelSource& source,
                     Purpose purpose) {
  const DataSettings& data = job.data;
  if (data.train_file.empty() && data.validation_file.empty() && data.test_file.empty()) return;
  const data::FoundLayout found = find_over_sources(find, job);
  if (found.template_use == data::TemplateUse::kYes ||
      (found.template_use == data::TemplateUse::kIfThereIsOne &&
       !source.tokenizer.chat_templates().empty())) {
    use_chat_template(source, job, purpose == Purpose::kTraining,
                      job.chat.chat == true ? "chat is set" : "the data holds chats");
    return;
  }
  if (!job.chat.chat_template_kwargs.empty())
    spdlog::warn("chat_template_kwargs is ignored: the data does not go through a chat template");
  if (found.has_prompts) {
    hint_at_chat_template(source, job);
  } else if (job.chat.chat == true) {
    spdlog::warn(
        "chat is ignored: the data has no prompts and responses. prompt_column and response_column "
        "name them");
  }
}

}  // namespace lockstep
