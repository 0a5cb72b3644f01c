#include "lockstep/training/stepper.h"

#include <ATen/ops/cat.h>
#include <ATen/record_function.h>

#include "lockstep/base/hash.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/optim/clipping.h"
#include "lockstep/optim/detail/sharded_adafactor.h"
#include "lockstep/training/detail/buckets.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/detail/utilization.h"

namespace lockstep {
namespace {

/// Keeps the dropout keys apart from the other uses of the seed.
constexpr std::uint64_t kDropoutStream = 0xd209;
constexpr std::uint64_t kFusedDropoutStream = 0xf05e;

Sharding sharding_for(const Rank& rank, const Workload& workload, const Job& job) {
  const WeightLayout* layout = workload.weights->layout();
  return layout != nullptr && !layout->units.empty()
             ? layout->sharding
             : make_sharding(rank, workload.model->parameters.values().numel(), job);
}

std::unique_ptr<Optimizer> optimizer_for(Rank& rank, const Workload& workload, const Job& job,
                                         const Sharding& sharding) {
  const Parameters& parameters = workload.model->parameters;
  if (job.optimizer.optim != OptimizerKind::kAdafactor || !sharding.sharded())
    return make_optimizer(job.optimizer, parameters, sharding, workload.ops);
  return make_sharded_adafactor(job.optimizer, parameters, sharding,
                                [&collectives = rank.collectives()](const at::Tensor& values) {
                                  collectives.all_reduce(values);
                                  collectives.join();
                                });
}

/// A step whose lists have no two different labels has nothing to learn, and a loss of 0.
std::int64_t loss_divisor(const StepShare& share) {
  return std::max<std::int64_t>(1, share.targets);
}

/// Counts the time that a step's passes wait for sharded weights as communication.
class WaitTimer {
 public:
  WaitTimer(HeldWeights& weights, PhaseClock& clock) : weights_(&weights), clock_(&clock) {
    weights.on_wait = [this](bool waiting) { clock_->enter(waiting ? kWait : phase_); };
  }
  WaitTimer(const WaitTimer&) = delete;
  WaitTimer& operator=(const WaitTimer&) = delete;
  ~WaitTimer() { weights_->on_wait = {}; }

  void enter(Phase phase) {
    phase_ = phase;
    clock_->enter(phase);
  }

 private:
  HeldWeights* weights_;
  PhaseClock* clock_;
  Phase phase_ = kForward;
};

}  // namespace

Stepper::Stepper(Rank& rank, Workload& workload, const Job& job, const DistributedSampler& sampler)
    : rank_(&rank),
      workload_(&workload),
      job_(&job),
      sampler_(&sampler),
      sharding_(sharding_for(rank, workload, job)),
      reducer_(workload.model->parameters, sharding_, rank.collectives()),
      gathers_values_(sharding_.sharded() || !rank.all_round_alike()),
      scaler_(job.hardware.fp16, rank.device()) {
  workload.model->parameters.allocate_gradients();
  workload.weights->allocate_gradients();
  figure_names_ = workload.task->training_figures();
  optimizer_ = optimizer_for(rank, workload, job, sharding_);
  own_squared_norm_ =
      workload.ops.fused_in_use().squared_norm(workload.ops, reducer_.own_gradients());
}

PreparedStep Stepper::prepare(std::int64_t index) const {
  PreparedStep step{.index = index, .clock = PhaseClock(rank_->device())};
  step.clock.enter(kData);
  step.share = sampler_->share(index, rank_->world().rank());
  const std::uint64_t epoch_key = mix(mix(job_->schedule.seed, kDropoutStream), step.share.epoch);
  for (std::size_t batch = 0; batch < step.share.micro_batches.size(); ++batch) {
    const std::vector<std::int64_t>& indices = step.share.micro_batches[batch];
    std::vector<KeyedExample> examples(indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i)
      examples[i] = {step.share.own_examples[batch][i], mix(epoch_key, indices[i])};
    step.batches.push_back(workload_->task->collate(examples, *workload_->model));
  }
  step.clock.stop();
  return step;
}

at::Tensor Stepper::compute_gradients(PreparedStep& step) {
  Model& model = *workload_->model;
  const at::Tensor gradient_scale = scaler_.scale().div(loss_divisor(step.share));
  const std::uint64_t rank_key =
      mix(mix(mix(job_->schedule.seed, kFusedDropoutStream), step.index), rank_->world().rank());
  at::Tensor loss = gradient_scale.new_zeros({1 + std::ssize(figure_names_)});
  model.parameters.forget_gradients();
  workload_->weights->forget_gradients();
  WaitTimer timer(*workload_->weights, step.clock);
  if (step.batches.empty()) model.parameters.gradients().zero_();
  for (std::size_t i = 0; i < step.batches.size(); ++i) {
    Pass pass{.ops = &workload_->ops,
              .batch = &step.batches[i],
              .training = true,
              .recompute = job_->hardware.gradient_checkpointing,
              .fused_dropout_seed = mix(rank_key, i)};
    pass.gradients_final_from = [this,
                                 is_last = i + 1 == step.batches.size()](std::int64_t offset) {
      if (is_last) reducer_.reduce_from(offset);
      rank_->world().beat();
    };
    pass.turned = [&timer](bool backward) { timer.enter(backward ? kBackward : kForward); };
    timer.enter(kForward);
    loss.add_(workload_->task->train(model, pass, gradient_scale));
  }
  return loss;
}

at::Tensor Stepper::compute_gradients(PreparedStep& step, std::exception_ptr& failure) {
  try {
    return compute_gradients(step);
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
    failure = std::current_exception();
    return workload_->model->parameters.values().new_full({1 + std::ssize(figure_names_)}, NAN);
  }
}

void Stepper::finish_reduction(PhaseClock& clock) {
  RECORD_USER_SCOPE("lockstep::optimizer");
  clock.enter(kWait);
  workload_->weights->settle();
  reducer_.finish();
}

QueuedStep Stepper::run(PreparedStep step, double learning_rate) {
  const at::Tensor own_loss = compute_gradients(step);
  finish_reduction(step.clock);
  return update(std::move(step), own_loss, learning_rate);
}

std::optional<QueuedStep> Stepper::try_run(PreparedStep step, double learning_rate,
                                           std::exception_ptr& failure) {
  const at::Tensor own_loss = compute_gradients(step, failure);
  finish_reduction(step.clock);
  if (rank_->world().any(failure ? 1 : 0) != 0) return std::nullopt;
  return update(std::move(step), own_loss, learning_rate);
}

QueuedStep Stepper::update(PreparedStep step, const at::Tensor& own_loss, double learning_rate) {
  const at::Device device = rank_->device();

  RECORD_USER_SCOPE("lockstep::optimizer");
  step.clock.enter(kOptimizer);
  const at::Tensor totals = at::cat({own_squared_norm_().view(1), own_loss});
  step.clock.enter(kWait);
  rank_->collectives().all_reduce(totals);
  rank_->collectives().join();

  step.clock.enter(kOptimizer);
  const at::Tensor means = totals.slice(0, 1).div(loss_divisor(step.share));
  const at::Tensor norm = totals[0].sqrt().div(scaler_.scale());
  const at::Tensor skip = totals.isfinite().all().logical_not().to(at::kFloat);
  const at::Tensor divisor =
      clipping_divisor(norm, job_->optimizer.max_grad_norm).mul(scaler_.scale());
  const at::Tensor status = at::cat({means.slice(0, 0, 1), norm.view(1), scaler_.scale().view(1),
                                     skip.view(1), means.slice(0, 1)});

  optimizer_->step({step.index, learning_rate, divisor, skip});
  scaler_.update(skip);
  if (gathers_values_) {
    step.clock.enter(kWait);
    reducer_.gather_values();
    step.clock.enter(kOptimizer);
    // The optimizer has cast only this rank's shard to half precision.
    workload_->model->parameters.refresh_operands();
  }
  workload_->weights->share_update();

  const at::Tensor on_host = staging_tensor(status.numel(), at::kFloat, device);
  on_host.copy_(status, /*non_blocking=*/true);
  step.clock.stop();
  std::int64_t own_tokens = 0;
  double own_flops = 0;
  for (const Batch& batch : step.batches) {
    own_tokens += batch.tokens.size(0);
    if (rank_->gpu() != nullptr) own_flops += training_flops(workload_->model->architecture, batch);
  }
  return {step.index, step.share.examples,   step.share.tokens, own_tokens, learning_rate,
          on_host,    std::move(step.clock), own_flops};
}

StepOutcome Stepper::read(const QueuedStep& step) const {
  rank_->world().wait_until([&] {
    rank_->collectives().check();
    return step.clock.reached();
  });
  const float* status = step.status.const_data_ptr<float>();
  StepOutcome outcome{status[0], status[1], status[2], status[3] != 0};
  for (const std::string& name : figure_names_)
    outcome.figures.emplace_back(name, status[4 + outcome.figures.size()]);
  step.clock.add_to(outcome.seconds);
  return outcome;
}

std::vector<StateTensor> Stepper::state() const {
  std::vector<StateTensor> tensors = optimizer_->state();
  for (StateTensor& tensor : scaler_.state()) tensors.push_back(std::move(tensor));
  return tensors;
}

}  // namespace lockstep
