#include <lockstep/base/error.h>
#include <lockstep/job/command_line.h>
#include <lockstep/models/lora.h>
#include <lockstep/training/evaluation.h>
#include <lockstep/training/trainer.h>

#include <variant>

#include "support/architectures.h"
#include "support/datasets.h"
#include "support/folder.h"
#include "support/twin.h"

namespace compat {
namespace {

/// The program's own task: of all its tokens, an example predicts only the last.
class LastToken final : public Task {
 public:
  [[nodiscard]] CorpusOptions corpus_options() const override { return {.model_limit = 32}; }
  void annotate(ModelSource& /*source*/, const Corpus& /*corpus*/) const override {}
  [[nodiscard]] Batch collate(std::span<const KeyedExample> examples,
                              const Model& model) const override {
    std::vector<SequenceInput> inputs;
    std::vector<std::int64_t> targets;
    for (const KeyedExample& keyed : examples) {
      const auto tokens = keyed.example.tokens;
      inputs.push_back({tokens, static_cast<std::int32_t>(tokens.size()) - 2});
      targets.push_back(tokens.back());
    }
    Batch batch = pack(inputs, model.architecture, model.device());
    batch.targets = upload(targets, model.device());
    return batch;
  }
  at::Tensor train(const Model& model, Pass& pass, const at::Tensor& scale) const override {
    const TokenHead::Loss loss = model.token_head->loss(model.body.forward(pass), pass, scale);
    model.body.backward(loss.d_hidden, pass);
    return loss.sum;
  }
  at::Tensor predict(const Model& model, Pass& pass) const override {
    const at::Tensor logits = model.token_head->logits(model.body.forward(pass), pass);
    return row_losses(logits, pass.batch->targets);
  }
  [[nodiscard]] Metrics metrics(const Dataset& /*dataset*/,
                                std::span<const float> predictions) const override {
    // A Trainer needs a `loss` too.
    return {{"first_loss", predictions.front()}, {"loss", predictions.back()}};
  }
  [[nodiscard]] std::vector<std::string> metric_names() const override {
    return {"first_loss", "loss"};
  }
};

/// The loss per predicted token.
at::Tensor mean_loss(Twin& twin, const Dataset& dataset) {
  at::Tensor sum = scalar(0);
  int targets = 0;
  for (std::int64_t i = 0; i < dataset.size(); ++i) {
    sum = sum.add(twin.text_loss(dataset.at(i)));
    targets += dataset.at(i).targets;
  }
  return sum.div(targets);
}

double mean_loss(const Model& model, const Dataset& dataset) {
  Twin twin(model.architecture, model.parameters);
  return mean_loss(twin, dataset).item<double>();
}

class OneRank : public testing::Test {
 protected:
  // A process has one World in its life.
  static void SetUpTestSuite() { world = std::make_unique<World>(Environment::of_this_process()); }
  static void TearDownTestSuite() { world.reset(); }

  void SetUp() override { rank.connect(); }

  /// Four lines of 5, 7, 6 and 8 bytes, all in each step, in two micro-batches.
  [[nodiscard]] Job make_job() const {
    const std::vector<std::string> words = {
        folder.write("job.yaml", R"({tokenizer_name: bytes, line_by_line: true, devices: cpu,
          threads: 1, max_steps: 4, learning_rate: 0.02, global_batch_size: 4, logging_steps: 1,
          per_device_train_batch_size: 2, save_steps: 2, eval_steps: 2})"),
        "--config_name=" + folder.write("config.json", kTinyLlama),
        "--train_file=" + folder.write("train.txt", "abcab\nbcabcab\ncabcab\nabcabcab\n"),
        "--validation_file=" + folder.write("validation.txt", "bcabc\nabcabc\n"),
        "--output_dir=" + (folder.path() / "out").string(),
        "--cache_dir=" + (folder.path() / "cache").string()};
    return parse_command_line(words, Environment()).job;
  }

  Workload load() {
    Workload workload = open_workload(rank, job, Purpose::kTraining);
    load_data(workload, rank, job);
    workload.task->annotate(workload.source, workload.corpus);
    load_model(workload, rank, job);
    return workload;
  }

  /// Runs a step, and holds it to the loss that `twin` has computed from the weights before it.
  void expect_first_step(Workload& workload, const Twin& twin, const at::Tensor& loss) {
    loss.backward();
    const DistributedSampler sampler(*workload.corpus.train, {4, 2}, 1);
    Stepper stepper(rank, workload, job, sampler);
    const StepOutcome outcome = stepper.read(stepper.run(stepper.prepare(0), 0.01));
    double squares = 0;
    for (const Parameter& parameter : workload.model->parameters) {
      const at::Tensor& before = twin.weight(parameter.name);
      squares += before.grad().square().sum().item<double>();
      // Adam's first step goes against the gradient's sign, unless that is as small as epsilon.
      const at::Tensor clear = before.grad().abs().gt(1e-4);
      EXPECT_TRUE(near(before.sub(parameter.value).mul(clear).mul(100).detach(),
                       before.grad().sign().mul(clear), 0.01))
          << parameter.name;
    }
    EXPECT_NEAR(outcome.loss, loss.item<double>(), 1e-4);
    EXPECT_NEAR(outcome.gradient_norm / std::sqrt(squares), 1, 1e-4);
    EXPECT_FALSE(outcome.skipped);
  }

  /// As the `train` program does it.
  Progress train(Workload& workload) {
    const Identity identity{result_keys(job), workload.corpus.fingerprints, 4};
    RunFolder output(job, identity, no_heartbeat);
    Plan plan = make_plan(rank, job, workload, 4);
    plan.output_dir = output.path();
    if (output.resume_from()) {
      plan.resume_from = output.resume_from()->folder;
      plan.progress = output.resume_from()->progress;
    }
    plan.description = describe_plan(plan, rank, job, workload);
    StopWatcher stop(std::nullopt, Environment(), Stopwatch());
    Trainer trainer(rank, workload, job, plan, identity, &output, stop);
    EXPECT_TRUE(trainer.run());
    return trainer.progress();
  }

  static inline std::unique_ptr<World> world;
  const Folder folder;
  Job job = make_job();
  const std::unique_ptr<Accelerator> accelerator = make_accelerator();
  Rank rank{*world, *accelerator, job.hardware, Environment()};
};

TEST_F(OneRank, HearsOnlyItself) {
  EXPECT_TRUE(world->is_root() && world->size() == 1);
  EXPECT_EQ(world->all_gather("mine"), std::vector<std::string>{"mine"});
  EXPECT_EQ(world->any(5), 5);
  EXPECT_EQ(find_dissenter(*world, "anything"), "");
  EXPECT_TRUE(rank.device().is_cpu() && rank.gpu() == nullptr);
  EXPECT_EQ(rank.dtype(), at::kFloat);
  EXPECT_EQ(rank.cpu().threads, 1);
  const at::Tensor values = noise({4});
  rank.collectives().all_reduce(values);
  rank.collectives().join();
  EXPECT_TRUE(values.equal(noise({4})));
}

TEST_F(OneRank, StepsOnExamplesThatAWrapperEdited) {
  Workload workload = load();
  workload.corpus.train = std::make_shared<Shortened>(workload.corpus.train);
  Twin twin(workload.model->architecture, workload.model->parameters);
  expect_first_step(workload, twin, mean_loss(twin, *workload.corpus.train));
}

TEST_F(OneRank, StepsOnTheProgramsOwnArchitectureAndDataset) {
  Workload workload = open_workload(rank, job, Purpose::kTraining);
  workload.source.architecture = hand_built(true);
  workload.corpus.train =
      std::make_shared<Texts>(std::vector<Ids>{{1, 2, 3}, {4, 5}, {6, 7, 8, 9}, {10, 1}});
  load_model(workload, rank, job);
  Twin twin(hand_built(true), workload.model->parameters);
  expect_first_step(workload, twin, mean_loss(twin, *workload.corpus.train));
}

TEST_F(OneRank, StepsAndTrainsOnTheProgramsOwnTask) {
  Workload workload = load();
  workload.task = std::make_unique<LastToken>();
  const auto last_loss = [](Twin& twin, Example example) {
    example.first_target = static_cast<std::int32_t>(example.tokens.size()) - 1;
    example.targets = 1;
    return twin.text_loss(example);
  };
  Twin twin(workload.model->architecture, workload.model->parameters);
  at::Tensor sum = scalar(0);
  for (int i = 0; i < 4; ++i) sum = sum.add(last_loss(twin, workload.corpus.train->at(i)));
  // The examples' `targets` are the divisor, whatever the task predicts.
  expect_first_step(workload, twin, sum.div(26));

  const Progress progress = train(workload);
  Twin trained(workload.model->architecture, workload.model->parameters);
  EXPECT_NEAR(progress.best.value().metrics.at("first_loss"),
              last_loss(trained, workload.corpus.validation->at(0)).item<double>(), 1e-4);
}

TEST_F(OneRank, TheLedgerCountsEachStep) {
  Workload workload = load();
  const double loss = mean_loss(*workload.model, *workload.corpus.train);
  const DistributedSampler sampler(*workload.corpus.train, {4, 2}, 1);
  Stepper stepper(rank, workload, job, sampler);
  const Schedule schedule(job.schedule, 1);
  Progress progress;
  MetricsLog log(folder.path() / kMetricsFile, std::nullopt, {});
  Ledger ledger(rank, stepper, schedule, job.output, progress, &log);
  for (const int step : {0, 1}) ledger.add(stepper.run(stepper.prepare(step), 0.125));
  ledger.drain();
  log.sync();
  EXPECT_EQ(progress.examples_seen, 8);
  EXPECT_EQ(progress.tokens_seen, 60);
  nlohmann::json row;
  std::ifstream(folder.path() / kMetricsFile) >> row;
  EXPECT_EQ(row.value("step", 0), 1);
  EXPECT_EQ(row.value("learning_rate", 0.0), 0.125);
  EXPECT_NEAR(row.value("loss", 0.0), loss, 1e-4);
}

TEST_F(OneRank, ThePlanFollowsTheJob) {
  const Workload workload = load();
  const Plan plan = make_plan(rank, job, workload, 3);
  EXPECT_EQ(plan.schedule.steps_per_epoch(), 2);
  EXPECT_EQ(plan.schedule.steps(), 4);
  EXPECT_TRUE(plan.evaluates && plan.eval_interval == 2 && plan.save_interval == 2);
  EXPECT_TRUE(plan.metric == "loss" && !plan.greater_is_better);
  job.evaluation.metric_for_best_model = "spearman";
  EXPECT_THROW(choose_metric(job, workload), InputError);
}

TEST_F(OneRank, ATrainerLearnsSavesAndResumes) {
  Workload workload = load();
  const Dataset& validation = *workload.corpus.validation;
  const double untrained = mean_loss(*workload.model, validation);
  const Progress progress = train(workload);
  const double trained = mean_loss(*workload.model, validation);
  EXPECT_LT(trained, untrained - 0.3);
  EXPECT_EQ(progress.step, 4);
  EXPECT_NEAR(progress.best.value().metrics.at("loss"), trained, 1e-4);
  EXPECT_NEAR(evaluate(rank, workload, validation, {}).value().at("loss"), trained, 1e-4);
  EXPECT_FALSE(evaluate(rank, workload, validation, {8, false, [] { return true; }}));

  const fs::path out = job.output.output_dir;
  for (const char* name : {kJobFile, kSummaryFile, kMetricsFile, kReportFile, kWeightsFile})
    EXPECT_TRUE(fs::exists(out / name)) << name;
  EXPECT_EQ(list_checkpoints(out), (std::vector<std::int64_t>{4, 2}));
  const auto halfway = std::get<Checkpoint>(read_checkpoint(out / "checkpoint-2", no_heartbeat));
  EXPECT_EQ(halfway.progress.step, 2);
  EXPECT_EQ(halfway.progress.tokens_seen, 60);
  EXPECT_EQ(halfway.checksums.at(kWeightsFile), hash_file(halfway.folder / kWeightsFile));
  EXPECT_TRUE(RunFolder(job, halfway.identity, no_heartbeat).finished());

  job.output.output_dir = folder.path() / "resumed";
  job.output.resume_from_checkpoint = halfway.folder;
  Workload resumed = load();
  train(resumed);
  EXPECT_TRUE(resumed.model->parameters.values().equal(workload.model->parameters.values()));

  fs::resize_file(halfway.folder / kOptimizerFile, 100);
  EXPECT_TRUE(
      std::holds_alternative<DamagedCheckpoint>(read_checkpoint(halfway.folder, no_heartbeat)));
}

TEST_F(OneRank, LoraAdaptsASavedModelAndMergesIntoIt) {
  Workload base = load();
  train(base);
  const Dataset& validation = *base.corpus.validation;
  job.model = {.model_name_or_path = job.output.output_dir};
  job.output.output_dir = folder.path() / "adapted";
  job.lora.lora_rank = 2;
  Workload adapted = load();
  // Queries and values in two layers: A is [2, 16], and B [16, 2] or [8, 2].
  EXPECT_EQ(adapted.model->parameters.elements(), 2 * (32 + 32 + 32 + 16));
  EXPECT_NEAR(mean_loss(*adapted.model, validation), mean_loss(*base.model, validation), 1e-9);
  const auto peft = nlohmann::json::parse(peft_config(adapted.source.architecture, job.model));
  EXPECT_EQ(peft["target_modules"].dump(), R"(["q_proj","v_proj"])");
  train(adapted);
  EXPECT_TRUE(fs::exists(fs::path(job.output.output_dir) / kAdapterFile));

  job.model.model_name_or_path = job.output.output_dir;
  job.lora = {};
  const double merged = mean_loss(*load().model, validation);
  EXPECT_NEAR(merged, mean_loss(*adapted.model, validation), 1e-5);
  EXPECT_LT(merged, mean_loss(*base.model, validation) - 1e-3);
}

}  // namespace
}  // namespace compat
