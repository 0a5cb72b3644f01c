#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/rounding.h"
#include "lockstep/data/detail/prompts.h"
#include "lockstep/models/detail/chat_setup.h"
#include "lockstep/tasks/generation.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/workload.h"

namespace lockstep {
namespace {

using Prompts = std::vector<std::vector<TokenId>>;

/// Encodes every row first, so that a bad one is not found after hours of work.
template <class Row, class Encode>
Prompts encode_rows(World& world, const Job& job, const std::vector<Row>& rows,
                    const Encode& encode) {
  Prompts prompts;
  Hasher hasher;
  for (const Row& row : rows) {
    try {
      prompts.push_back(encode(row));
    } catch (const InputError& error) {
      throw InputError("{}, row {}: {}", job.input_file.string(), prompts.size() + 1, error.what());
    }
    hasher.add(std::as_bytes(std::span(prompts.back())));
    world.beat();
  }
  require_same_files(world, hasher.hex(), "data in input_file");
  return prompts;
}

Prompts read_encoded_prompts(World& world, const Job& job, ModelSource& source) {
  const std::vector<Chat> chats =
      job.input_file.empty() ? std::vector<Chat>() : read_chat_prompts(job, world.heartbeat());
  if (!chats.empty()) {
    use_chat_template(source, job, /*trains=*/false, "input_file holds chats");
    return encode_rows(world, job, chats,
                       [&](const Chat& chat) { return encode_chat_prompt(chat, source); });
  }
  if (job.chat.chat == true) use_chat_template(source, job, /*trains=*/false, "chat is set");
  hint_at_chat_template(source, job);
  const auto encode = [&](const std::string& prompt) {
    return encode_user_prompt(prompt, generation_options(job), source);
  };
  if (job.input_file.empty()) return {encode(job.generation.prompt)};
  return encode_rows(
      world, job, read_prompts(job.input_file, job.data, job.text.prompt_column, world.heartbeat()),
      encode);
}

/// The ranks take turns with batches of rows. Each row has its own seed, so a repeated prompt gives
/// another sample.
void continue_prompts(World& world, const Job& job, const Workload& workload,
                      const Prompts& prompts) {
  const std::int64_t rows = std::ssize(prompts);
  for (std::int64_t first = 0; first < rows;) {
    const std::int64_t size =
        std::min(job.batch.per_device_eval_batch_size, divide_up(rows - first, world.size()));
    const std::int64_t begin = std::min(rows, first + (size * world.rank()));
    GenerationOptions options = generation_options(job);
    options.seed += begin;
    const std::vector<std::string> own = generate_batch(
        *workload.model, workload.ops, workload.source, options,
        std::span(prompts).subspan(begin, std::min(size, rows - begin)), world.heartbeat());
    workload.weights->settle();
    for (const std::string& part : world.all_gather(nlohmann::json(own).dump())) {
      for (const std::string text : nlohmann::json::parse(part))
        print_result(world, job.input_file.empty() ? text : nlohmann::json{{"text", text}}.dump());
    }
    first += size * world.size();
  }
}

}  // namespace

int run_generate(Rank& rank, Job job) {
  // A training job's data says nothing about these prompts.
  job.data.train_file = job.data.validation_file = job.data.test_file = {};
  Workload workload = open_workload(rank, job, Purpose::kInference);
  const Prompts prompts = read_encoded_prompts(rank.world(), job, workload.source);
  load_model(workload, rank, job);
  with_memory_advice(MemoryUse::kGeneration, job, memory_facts(rank, workload),
                     [&] { continue_prompts(rank.world(), job, workload, prompts); });
  return kExitDone;
}

}  // namespace lockstep
