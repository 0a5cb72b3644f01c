// Takes a job's flags, and writes the logits, the loss and the gradients of its first step to
// `probe.safetensors` in output_dir.

#include "lockstep/base/files.h"
#include "lockstep/training/plan.h"
#include "lockstep/training/tensor_stream.h"
#include "support/job_probe.h"

namespace lockstep {
namespace {

void probe(Rank& rank, const Job& job, Workload& workload) {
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

int main(int argc, char** argv) {
  return lockstep::testing::run_job_probe(argc, argv, lockstep::probe);
}
