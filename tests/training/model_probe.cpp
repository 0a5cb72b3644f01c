// Takes a job's flags, and writes the logits, the loss and the gradients of its first step to
// `probe.safetensors` in output_dir.

#include <cstdio>

#include "lockstep/base/files.h"
#include "lockstep/job/command_line.h"
#include "lockstep/training/plan.h"
#include "lockstep/training/tensor_stream.h"

namespace lockstep {
namespace {

void probe(Rank& rank, Job job) {
  Workload workload = open_workload(rank, job, Purpose::kTraining);
  load_data(workload, rank, job);
  load_model(workload, rank, job);
  Model& model = *workload.model;
  model.parameters.allocate_gradients();

  const Plan plan = make_plan(rank, job, workload, job.batch.global_batch_size.value_or(0));
  std::vector<KeyedExample> examples;
  std::int64_t targets = 0;
  for (std::int64_t i = 0; i < std::min(plan.global_batch_size, workload.corpus.train->size());
       ++i) {
    examples.push_back({workload.corpus.train->at(i)});
    targets += examples.back().example.targets;
  }
  const Batch batch = workload.task->collate(examples, model);

  Pass pass{.ops = &workload.ops, .batch = &batch};
  const at::Tensor hidden = model.body.forward(pass);
  const at::Tensor logits = model.token_head ? model.token_head->logits(hidden, pass)
                                             : model.classifier->forward(hidden, pass);
  pass.training = true;
  const at::Tensor scale = hidden.new_ones({}).div(targets);
  std::vector<StateTensor> tensors = {
      replicated("logits", logits.to(at::kFloat).contiguous()),
      replicated("loss", workload.task->train(model, pass, scale).mul(scale))};
  for (const Parameter& parameter : model.parameters) {
    tensors.push_back(replicated("gradient." + parameter.name,
                                 parameter.gradient.narrow(0, 0, parameter.shape[0])));
  }
  fs::create_directories(job.output.output_dir);
  File file = File::create(fs::path(job.output.output_dir) / "probe.safetensors");
  stream_tensors(rank.world(), tensors,
                 [&](std::span<const std::byte> bytes) { file.write(bytes); });
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  using namespace lockstep;
  const Environment environment = Environment::of_this_process();
  const Job job =
      parse_command_line(std::vector<std::string>(argv + 1, argv + argc), environment).job;
  World world(environment);
  const auto accelerator = make_accelerator();
  Rank rank(world, *accelerator, job.hardware, environment);
  probe(rank, job);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
