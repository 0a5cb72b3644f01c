#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/models/detail/outline.h"
#include "lockstep/report/format.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/workload.h"

namespace lockstep {
namespace {

constexpr std::int64_t kExamplesPreviewed = 5;
constexpr TokenId kNotTrained = -100;

std::string preview_json(const Sequence& sequence, HeadKind head) {
  nlohmann::ordered_json line = {{"input_ids", sequence.tokens}};
  if (head == HeadKind::kClassifier) {
    line["label"] = sequence.label;
    return line.dump();
  }
  std::vector<TokenId> labels(sequence.tokens.size(), kNotTrained);
  for (const TokenSpan span : sequence.targets)
    std::ranges::copy(sequence.tokens.subspan(span.begin, span.size()),
                      labels.begin() + span.begin);
  line["labels"] = labels;
  return line.dump();
}

/// The data must not steer the terminal.
std::string without_controls(std::string_view text) {
  std::string shown;
  for (const char c : text) {
    const bool is_control = (c >= 0 && c < ' ' && c != '\n' && c != '\t') || c == '\x7f';
    shown += is_control ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  }
  return shown;
}

std::string preview_text(const Sequence& sequence, HeadKind head, const Tokenizer& tokenizer) {
  std::string text;
  if (head == HeadKind::kClassifier) {
    for (const TokenId id : sequence.tokens) text += tokenizer.spelling(id) + " ";
    return fmt::format("{}\nlabel {:g}", without_controls(text), sequence.label);
  }
  // A part that is decoded alone could lose its first space.
  std::size_t done = 0;
  const auto add_up_to = [&](std::size_t end, std::string_view mark) {
    const std::string all = tokenizer.decode(sequence.tokens.first(end), /*skip_special=*/false);
    text.append(all, std::min(std::exchange(done, all.size()), all.size())).append(mark);
  };
  for (const TokenSpan span : sequence.targets) {
    add_up_to(span.begin, "⟦");
    add_up_to(span.end, "⟧");
  }
  add_up_to(sequence.tokens.size(), "");
  return without_controls(text);
}

Workload open_for_preview(Rank& rank, Job& job) {
  job.output.dry_run = true;  // It writes no token store.
  job.data.max_train_samples = job.data.max_train_samples.value_or(kExamplesPreviewed);
  job.data.validation_file = job.data.test_file = {};
  job.data.validation_split_percentage = 0;
  std::ranges::fill(job.data.train_weights, 1);  // So that every source is shown.
  OutlinedSource outlined =
      outline_model_source(job.model, job.data, rank.environment(), rank.world().heartbeat());
  if (!outlined.has_tokenizer) throw InputError("the model has no tokenizer; set tokenizer_name");
  Workload workload{.source = std::move(outlined.source)};
  workload.task = make_task(job, workload.source, Purpose::kTraining);
  load_data(workload, rank, job);
  return workload;
}

}  // namespace

int run_preview(Rank& rank, Job job) {
  const Workload workload = open_for_preview(rank, job);
  const HeadKind head = find_task(job).head;
  const World& world = rank.world();
  if (!job.plan.as_json) {
    print_result(world,
                 fmt::format("The layout is {}.{}", workload.corpus.layout,
                             head == HeadKind::kToken ? " ⟦These⟧ tokens are trained." : ""));
  }
  for (std::int64_t i = 0; i < workload.corpus.train->size(); ++i) {
    const std::vector<Sequence> sequences = sequences_of(workload.corpus.train->at(i));
    for (std::size_t j = 0; j < sequences.size(); ++j) {
      const Sequence& sequence = sequences[j];
      if (job.plan.as_json) {
        print_result(world, preview_json(sequence, head));
        continue;
      }
      const std::string part =
          sequences.size() > 1 ? fmt::format(", sequence {} of {}", j + 1, sequences.size()) : "";
      print_result(world, fmt::format("\n--- Example {}{}: {}\n{}", i + 1, part,
                                      format_count(std::ssize(sequence.tokens), "token"),
                                      preview_text(sequence, head, workload.source.tokenizer)));
    }
  }
  return kExitDone;
}

}  // namespace lockstep
