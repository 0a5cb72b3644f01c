#include "lockstep/training/detail/model_card.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "lockstep/base/hash.h"
#include "lockstep/job/detail/data_keys.h"
#include "lockstep/job/detail/published_job.h"
#include "lockstep/models/detail/adapter.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/checkpoint.h"
#include "lockstep/training/detail/saved_form.h"
#include "lockstep/training/detail/tracking.h"

namespace lockstep {
namespace {

constexpr std::array kCardFiles = {"README.md", "README.lockstep.md"};

/// Its last line is a checksum, which tells whether anybody has edited it.
std::string signed_card(std::string_view text) {
  return fmt::format("{}<!-- Written by Lockstep, {:016x} -->\n", text, hash64(text));
}

bool is_unedited_card(const fs::path& file) {
  std::error_code missing;
  if (!fs::is_regular_file(file, missing) || ::access(file.c_str(), R_OK) != 0) return false;
  const std::string text = read_file(file);
  const std::size_t mark = signed_card("").size();
  return text.size() > mark &&
         text == signed_card(std::string_view(text).substr(0, text.size() - mark));
}

/// Markdown that shows the text as it is, in a table too.
std::string code_span(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  std::string fence = "`";
  while (text.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", text);
}

std::string named(const std::string& name_or_path, std::string_view hub_folder) {
  if (!names_hub_repo(name_or_path))
    return "the local folder " + code_span(without_folders(name_or_path));
  return fmt::format("[{}](https://huggingface.co/{}{})", code_span(name_or_path), hub_folder,
                     name_or_path);
}

std::string base_model_of(const Job& job, const Workload& workload) {
  constexpr const char* kKey = "base_model_name_or_path";
  const auto& adapter = workload.source.adapter;
  return adapter && adapter->config.has(kKey) ? adapter->config.text(kKey)
                                              : job.model.model_name_or_path;
}

std::string metadata(const Job& job, const Workload& workload, bool adapter_only) {
  std::string text =
      fmt::format("---\nlibrary_name: {}\npipeline_tag: {}\n",
                  adapter_only ? "peft" : "transformers", find_task(job).pipeline_tag);
  if (const std::string base = base_model_of(job, workload); names_hub_repo(base))
    text += fmt::format("base_model: {:?}\n", base);
  if (const std::string& data = job.data.dataset.dataset_name; names_hub_repo(data))
    text += fmt::format("datasets: [{:?}]\n", data);
  return text + fmt::format("tags: [lockstep, {}{}]\n---\n", task_name(job),
                            job.lora.lora_rank > 0 ? ", lora" : "");
}

std::string title_of(const Job& job, const Workload& workload, const Plan& plan) {
  const std::string& name = job.output.run_name;
  // Trainer's scripts often name a run after its output_dir.
  if (!name.empty()) return without_folders(name);
  // `{model}` in output_dir stands for a whole path.
  std::string folder = name_of_run(job, plan.output_dir);
  for (const std::string& given : {job.model.model_name_or_path, job.model.config_name}) {
    if (!names_hub_repo(given) && folder.find("-" + without_folders(given)) != std::string::npos &&
        !given.empty())
      return workload.source.config.text("model_type");
  }
  return folder;
}

std::string introduction(const Job& job, const Workload& workload, const Plan& plan,
                         const Progress& progress) {
  const std::string base = base_model_of(job, workload);
  std::string text = fmt::format(
      "\n# {}\n\nA {} model, {}{} for {} with Lockstep.", code_span(title_of(job, workload, plan)),
      code_span(workload.source.config.text("model_type")),
      base.empty() ? "trained from scratch" : "fine-tuned from " + named(base, ""),
      job.lora.lora_rank > 0 ? " with LoRA" : "", format_count(progress.step, "step"));
  if (base != job.model.model_name_or_path)
    text +=
        fmt::format(" It goes on from the adapter in {}.", named(job.model.model_name_or_path, ""));
  if (progress.best && job.evaluation.load_best_model_at_end) {
    text += fmt::format(" The weights are those of step {}, which had the best validation {}.",
                        format_count(progress.best->step), code_span(plan.metric));
  }
  return text + "\n";
}

std::string loading_code(std::string_view pipeline_tag, bool chats, bool adapter_only) {
  const bool generates = pipeline_tag == "text-generation";
  if (adapter_only) {
    return fmt::format(R"(from peft import AutoPeftModelFor{0}
from transformers import AutoTokenizer

model = AutoPeftModelFor{0}.from_pretrained(folder + "/adapter")
tokenizer = AutoTokenizer.from_pretrained(folder + "/adapter"))",
                       generates ? "CausalLM" : "SequenceClassification");
  }
  if (pipeline_tag == "text-ranking") {
    return R"(from sentence_transformers import CrossEncoder

model = CrossEncoder(folder)
print(model.predict([("A query", "A document")])))";
  }
  return fmt::format(
      "from transformers import pipeline\n\nmodel = pipeline({:?}, "
      "model=folder)\nprint(model({}{}))",
      pipeline_tag, chats ? R"([{"role": "user", "content": "Hello"}])" : R"("Hello")",
      generates ? ", max_new_tokens=20" : "");
}

std::string usage(const Job& job, const Workload& workload, bool adapter_only) {
  const std::string_view tag = find_task(job).pipeline_tag;
  const bool chats = workload.source.chat != nullptr;
  return fmt::format(
      "\n## Use\n\nWith `folder` as this folder's path, or its name on the "
      "Hub:\n\n```python\n{}\n```\n\n"
      "Without Python:\n\n```sh\ntrain {} --model_name_or_path FOLDER {}{}\n```\n",
      loading_code(tag, chats, adapter_only), tag == "text-generation" ? "generate" : "score",
      chats ? "--chat " : "", tag == "text-generation" ? "--prompt Hello" : "--input_file FILE");
}

std::string origin_of_data(const DataSettings& data, const std::string& key) {
  constexpr std::size_t kMostNamed = 10;
  const DatasetSettings& dataset = data.dataset;
  if (std::ranges::count(dataset.filled_keys, key) > 0) {
    return named(dataset.dataset_name, "datasets/") +
           (dataset.dataset_config_name.empty()
                ? ""
                : ", config " + code_span(dataset.dataset_config_name));
  }
  std::vector<std::string> names = files_of_key(data, key);
  if (names.empty()) return "held out from the training data";
  const std::size_t more = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - more);
  for (std::string& name : names) name = code_span(without_folders(name));
  return fmt::format("{}{}", fmt::join(names, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string data_section(const Job& job, const Corpus& corpus) {
  std::string text = fmt::format("\n## Data\n\n- Layout: {}\n", corpus.layout);
  for (const auto& [topic, key, dataset] : {std::tuple{"Training", "train_file", corpus.train},
                                            {"Validation", "validation_file", corpus.validation},
                                            {"Test", "test_file", corpus.test}}) {
    if (!dataset) continue;
    text +=
        fmt::format("- {}: {} with {}; {}\n", topic, format_count(dataset->size(), "example"),
                    format_count(dataset->totals().tokens, "token"), origin_of_data(job.data, key));
  }
  return text;
}

std::string scores_section(const Metrics& scores, const Metrics& base) {
  if (scores.empty()) return "\n## Scores\n\nThe model was not evaluated.\n";
  std::string text =
      fmt::format("\n## Scores\n\n| Metric | This model |{}\n|---|---|{}\n",
                  base.empty() ? "" : " Before training |", base.empty() ? "" : "---|");
  for (const auto& [name, value] : scores) {
    text += fmt::format("| `{}` | {:.5g} |", name, value);
    if (!base.empty()) text += base.contains(name) ? fmt::format(" {:.5g} |", base.at(name)) : " |";
    text += '\n';
  }
  return text;
}

}  // namespace

void write_model_card(const Job& job, const Workload& workload, const Plan& plan,
                      const Progress& progress, const Metrics& scores,
                      const Heartbeat& heartbeat) try {
  const fs::path& folder = plan.output_dir;
  const bool adapter_only = job.lora.lora_rank > 0 && !holds_weights(folder);
  Job as_run = job;
  as_run.batch.global_batch_size = plan.global_batch_size;
  const std::string card =
      metadata(job, workload, adapter_only) + introduction(job, workload, plan, progress) +
      usage(job, workload, adapter_only) + data_section(job, workload.corpus) +
      scores_section(scores, progress.base_scores) +
      fmt::format(
          "\n## Settings\n\nPaths are without their folders. Other keys that affect the model had "
          "their defaults.\n\n```yaml\n{}```\n\n",
          to_published_yaml(as_run));
  for (const char* name : kCardFiles) {
    if (!fs::exists(fs::symlink_status(folder / name)) || is_unedited_card(folder / name))
      return with_retries("the model card", heartbeat,
                          [&] { write_atomically(folder / name, signed_card(card)); });
    spdlog::warn("{} is not Lockstep's or has been edited, so the model card does not replace it",
                 (folder / name).string());
  }
} catch (const std::runtime_error& error) {
  spdlog::warn("the model has no card: {}", error.what());
}

std::set<std::string> unedited_cards(const fs::path& folder) {
  std::set<std::string> names;
  for (const char* name : kCardFiles) {
    if (is_unedited_card(folder / name)) names.insert(name);
  }
  return names;
}

}  // namespace lockstep
