#include "lockstep/job/detail/task_rules.h"

#include <algorithm>

namespace lockstep {
namespace {

// An unset num_labels comes from the model, which is not known yet.
std::string_view one_label(const Job& job) {
  return job.pairs.num_labels > 1 ? "num_labels 1" : "";
}

std::string_view classes(const Job& job) {
  return job.pairs.num_labels == 1 ? "num_labels above 1" : "";
}

}  // namespace

TaskList task_kind_rules() {
  static const std::vector<TaskRules> rules = {
      {.name = "causal_lm",
       .keys = {"text_column", "line_by_line", "block_size", "prompt_column", "response_column",
                "sample_prompts", "messages_column", "chat_template", "chat_template_kwargs",
                "assistant_only_loss", "chat"},
       .metrics = {kLossMetric, {.name = "perplexity", .greater_is_better = false}},
       .commands = {Command::kGenerate}},
      {.name = "cross_encoder",
       .keys = {"pair_columns", "label_column", "label_range", "num_labels", "loss", "group_column",
                "negative_columns", "num_negatives", "pos_weight"},
       .metrics = {kLossMetric,
                   {"pearson", one_label},
                   {"spearman", one_label},
                   {"accuracy", classes},
                   {"macro_f1", classes},
                   {"mrr@10", one_label},
                   {"ndcg@10", one_label},
                   {"map", one_label},
                   {"recall@1", one_label},
                   {"recall@5", one_label},
                   {"recall@10", one_label}},
       .commands = {Command::kScore}},
  };
  return rules;
}

std::string task_name(const Job& job) {
  return job.other_task.empty() ? std::string(rules_of(job.task).name) : job.other_task;
}

void set_task(Job& job, std::string_view name) {
  const TaskList kinds = task_kind_rules();
  const auto found = std::ranges::find(kinds, name, &TaskRules::name);
  job.task = static_cast<TaskKind>(found != kinds.end() ? found - kinds.begin() : 0);
  job.other_task = found != kinds.end() ? "" : name;
}

}  // namespace lockstep
