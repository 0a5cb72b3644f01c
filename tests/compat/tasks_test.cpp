#include <lockstep/base/error.h>
#include <lockstep/tasks/causal_lm.h>
#include <lockstep/tasks/cross_encoder.h>
#include <lockstep/tasks/generation.h>
#include <lockstep/tasks/metrics.h>

#include "support/architectures.h"
#include "support/datasets.h"
#include "support/folder.h"
#include "support/twin.h"

namespace compat {
namespace {

ModelSource source_of(const char* config) {
  const Folder folder;
  return open_model_source(
      {.config_name = folder.write("config.json", config), .tokenizer_name = "bytes"},
      Environment(), no_heartbeat);
}

TEST(Tasks, TheModelDecidesItsTask) {
  ModelSource decoder = source_of(kTinyGpt2);
  ModelSource encoder = source_of(kTinyBert);
  EXPECT_EQ(task_of(decoder), TaskKind::kCausalLm);
  EXPECT_EQ(task_of(encoder), TaskKind::kCrossEncoder);
  EXPECT_THROW(make_task({}, encoder, Purpose::kTraining), InputError);
  const std::unique_ptr<Task> task = make_task({}, decoder, Purpose::kTraining);
  EXPECT_NE(dynamic_cast<const CausalLm*>(task.get()), nullptr);
  EXPECT_EQ(task->corpus_options().model_limit, 32);
  EXPECT_THROW(make_task({TaskKind::kCrossEncoder}, encoder, Purpose::kInference), InputError);

  EXPECT_TRUE(decoder.vocabulary_grew());
  EXPECT_EQ(decoder.architecture.vocabulary, 257);
  EXPECT_EQ(decoder.end_tokens(), std::set<TokenId>{256});
  decoder.architecture.decoder = false;
  EXPECT_EQ(task_of(decoder), TaskKind::kCrossEncoder);
}

TEST(Tasks, CausalLmPredictsEachTargetFromTheTokensBefore) {
  const ModelSource source = source_of(kTinyLlama);
  const CausalLm task(source);
  Model model(source.architecture);
  randomize(model.parameters);
  const Texts texts({{4, 200, 9, 31}, {7, 8, 256}});
  std::vector<KeyedExample> examples = {{texts.at(0), 1}, {texts.at(1), 2}};
  examples[0].example.first_target = examples[0].example.targets = 2;
  Twin twin(model.architecture, model.parameters);
  const at::Tensor loss =
      twin.text_loss(examples[0].example).add(twin.text_loss(examples[1].example));
  loss.mul(0.25).backward();

  const Ops ops = fast_ops({});
  const Batch batch = task.collate(examples, model);
  EXPECT_EQ(download_floats(batch.targets), (std::vector<float>{9, 31, 8, 256}));
  Pass training{&ops, &batch, true};
  EXPECT_TRUE(near(task.train(model, training, scalar(0.25)), loss));
  twin.expect_gradients(model.parameters);
  Pass inference{&ops, &batch};
  const Metrics metrics = task.metrics(texts, download_floats(task.predict(model, inference)));
  EXPECT_NEAR(metrics.at("loss"), loss.item<double>() / 5, 1e-4);
  EXPECT_DOUBLE_EQ(metrics.at("perplexity"), std::exp(metrics.at("loss")));
}

TEST(Tasks, CrossEncoderTrainsOnEachLoss) {
  const Ids first = {2, 5, 3, 6, 3};
  const Ids second = {2, 3, 8};
  const std::vector<KeyedExample> pairs = {{{first, 1, 3, 1, 0, 1}}, {{second, 1, 2, 0, 0, 1}}};
  for (const PairLoss kind : {PairLoss::kBce, PairLoss::kMse, PairLoss::kCrossEntropy}) {
    SCOPED_TRACE(static_cast<int>(kind));
    Job job{TaskKind::kCrossEncoder};
    job.pairs.loss = kind;
    job.pairs.num_labels = kind == PairLoss::kCrossEntropy ? 3 : 1;
    ModelSource source = source_of(kTinyBert);
    const CrossEncoder task(job, source, Purpose::kTraining);
    EXPECT_EQ(source.architecture.labels, job.pairs.num_labels);
    EXPECT_EQ(task.score(0), kind == PairLoss::kBce ? 0.5 : 0);
    Model model(source.architecture);
    randomize(model.parameters);

    Twin twin(model.architecture, model.parameters);
    twin.read({{first, 0, 1, 3}, {second, 0, 1, 2}});
    const at::Tensor logits = twin.head(twin.body());
    at::Tensor loss = logits[0].sub(1).square().add(logits[1].square());
    if (kind == PairLoss::kBce)
      loss = logits[0].sigmoid().mul(logits[1].neg().sigmoid()).log().neg();
    if (kind == PairLoss::kCrossEntropy) loss = row_losses(logits, at::arange(2).flip(0));
    loss.sum().mul(0.5).backward();

    const Ops ops = fast_ops({});
    const Batch batch = task.collate(pairs, model);
    Pass training{&ops, &batch, true};
    EXPECT_TRUE(near(task.train(model, training, scalar(0.5)), loss.sum()));
    twin.expect_gradients(model.parameters);
    Pass inference{&ops, &batch};
    EXPECT_TRUE(near(task.predict(model, inference), logits.view(-1)));
  }
}

TEST(Tasks, GreedyGenerationTakesTheLikeliestToken) {
  const ModelSource source = source_of(kTinyLlama);
  Model model(source.architecture);
  randomize(model.parameters);
  // With no weight in the head, other tokens lose to these, which decode to themselves.
  for (const Parameter& parameter : model.parameters) {
    if (parameter.name != "lm_head.weight") continue;
    parameter.value.slice(0, 0, 'a').zero_();
    parameter.value.slice(0, 'z').zero_();
  }
  Twin twin(model.architecture, model.parameters);
  Ids ids = {'H', 'i'};
  Job job;
  job.generation.max_new_tokens = 6;
  EXPECT_EQ(encode_prompt("Hi", job, source.tokenizer, model.architecture), ids);
  for (int last = 1; last <= 6; ++last) {
    twin.read({{ids, last}});
    ids.push_back(twin.head(twin.body()).argmax().item<TokenId>());
  }
  EXPECT_EQ(generate(model, fast_ops({}), source, job, "Hi", no_heartbeat),
            std::string(ids.begin() + 2, ids.end()));
}

TEST(Tasks, SamplingKeepsTheTopTokens) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.6F), std::log(0.3F)};
  EXPECT_EQ(choose_token(logits, {}, 0.99), 1);
  EXPECT_EQ(choose_token(logits, {.do_sample = true}, 0.99), 0);
  EXPECT_EQ(choose_token(logits, {.do_sample = true, .top_k = 2}, 0.99), 2);
  EXPECT_EQ(choose_token(logits, {.do_sample = true, .top_p = 0.5}, 0.99), 1);
}

TEST(Tasks, MetricsFollowTheirDefinitions) {
  const std::vector<double> x = {1, 2, 3};
  EXPECT_NEAR(pearson(x, std::vector<double>{1, 3, 2}), 0.5, 1e-12);
  EXPECT_NEAR(spearman(x, std::vector<double>{1, 10, 1000}), 1, 1e-12);
  const std::vector<int> predicted = {0, 0, 1, 1};
  const std::vector<int> actual = {0, 1, 1, 1};
  EXPECT_EQ(accuracy(predicted, actual), 0.75);
  EXPECT_NEAR(macro_f1(predicted, actual), ((2.0 / 3) + 0.8) / 2, 1e-12);
  const RankingMetrics ranking = ranking_metrics(std::vector<Candidate>{{7, 2, 0}, {7, 1, 1}});
  EXPECT_EQ(ranking.mrr_at_10, 0.5);
  EXPECT_NEAR(ranking.ndcg_at_10, 1 / std::log2(3), 1e-12);
}

}  // namespace
}  // namespace compat
