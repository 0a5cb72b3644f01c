#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/data/detail/prompts.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/workload.h"

namespace lockstep {
namespace {

/// Checks every row, so that a bad one is not found after hours of work.
std::vector<std::string> read_checked_prompts(World& world, const Job& job,
                                              const ModelSource& source) {
  std::vector<std::string> prompts =
      read_prompts(job.input_file, job.data, job.text.prompt_column, world.heartbeat());
  std::uint64_t fingerprint = 0;
  for (std::size_t row = 0; row < prompts.size(); ++row) {
    try {
      encode_prompt(prompts[row], job, source.tokenizer, source.architecture);
    } catch (const InputError& error) {
      throw InputError("{}, row {}: {}", job.input_file.string(), row + 1, error.what());
    }
    fingerprint = mix(fingerprint, hash64(prompts[row]));
    world.beat();
  }
  require_same_files(world, std::to_string(fingerprint), "data in input_file");
  return prompts;
}

/// The ranks take turns with the rows. Each row has its own seed, so a repeated prompt gives
/// another sample.
void continue_prompts(World& world, const Job& job, const Workload& workload,
                      const std::vector<std::string>& prompts) {
  for (std::size_t first = 0; first < prompts.size(); first += world.size()) {
    std::string own;
    if (const std::size_t row = first + world.rank(); row < prompts.size()) {
      GenerationOptions options = generation_options(job);
      options.seed += row;
      own = generate(*workload.model, workload.ops, workload.source, options, prompts[row],
                     world.heartbeat());
    }
    workload.weights->settle();
    std::vector<std::string> texts = world.all_gather(own);
    texts.resize(std::min(texts.size(), prompts.size() - first));
    for (const std::string& text : texts)
      print_result(world, job.input_file.empty() ? text : nlohmann::json{{"text", text}}.dump());
  }
}

}  // namespace

int run_generate(Rank& rank, Job job) {
  Workload workload = open_workload(rank, job, Purpose::kInference);
  const std::vector<std::string> prompts =
      job.input_file.empty() ? std::vector{job.generation.prompt}
                             : read_checked_prompts(rank.world(), job, workload.source);
  load_model(workload, rank, job);
  with_memory_advice(MemoryUse::kGeneration, job, memory_facts(rank, workload),
                     [&] { continue_prompts(rank.world(), job, workload, prompts); });
  return kExitDone;
}

}  // namespace lockstep
