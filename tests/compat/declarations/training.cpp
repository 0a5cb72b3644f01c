// What the first release declares in tasks, optim, comm, report, training and cli. Never edit a pin
// to make it pass.

#include "pin.h"

#include <lockstep/tasks/task.h>
namespace compat {
struct OwnTask : Task {
  [[nodiscard]] CorpusOptions corpus_options() const override;
  void annotate(ModelSource&, const Corpus&) const override;
  [[nodiscard]] Batch collate(std::span<const KeyedExample>, const Model&) const override;
  [[nodiscard]] at::Tensor train(const Model&, Pass&, const at::Tensor&) const override;
  [[nodiscard]] at::Tensor predict(const Model&, Pass&) const override;
  [[nodiscard]] Metrics metrics(const Dataset&, std::span<const float>) const override;
  [[nodiscard]] std::vector<std::string> metric_names() const override;
};

TEST(Declarations, TasksTask) {
  ALIAS(Metrics, std::map<std::string, double>);
  AGGREGATE(KeyedExample, MEMBER(example, Example), MEMBER(dropout_key, std::uint64_t));
  DEFAULTS(KeyedExample, it.dropout_key == 0);
  METHOD(corpus_options, CorpusOptions(const Task&));
  METHOD(annotate, void(const Task&, ModelSource&, const Corpus&));
  METHOD(collate, Batch(const Task&, std::span<const KeyedExample>, const Model&));
  METHOD(train, at::Tensor(const Task&, const Model&, Pass&, const at::Tensor&));
  METHOD(predict, at::Tensor(const Task&, const Model&, Pass&));
  METHOD(metrics, Metrics(const Task&, const Dataset&, std::span<const float>));
  METHOD(metric_names, std::vector<std::string>(const Task&));
  static_assert(!std::is_abstract_v<OwnTask> && std::has_virtual_destructor_v<Task>);
  static_assert(count_from_zero(Purpose::kTraining, Purpose::kInference));
  FUNCTION(task_of, TaskKind(const ModelSource&));
  FUNCTION(make_task, std::unique_ptr<Task>(const Job&, ModelSource&, Purpose));
  static_assert(kCopyable<KeyedExample>);
}
}  // namespace compat

#include <lockstep/tasks/causal_lm.h>
namespace compat {
TEST(Declarations, TasksCausalLm) {
  static_assert(std::is_convertible_v<CausalLm*, Task*>);
  CONSTRUCTOR(CausalLm, const ModelSource&);
  METHOD(corpus_options, CorpusOptions(const CausalLm&));
  METHOD(annotate, void(const CausalLm&, ModelSource&, const Corpus&));
  METHOD(collate, Batch(const CausalLm&, std::span<const KeyedExample>, const Model&));
  METHOD(train, at::Tensor(const CausalLm&, const Model&, Pass&, const at::Tensor&));
  METHOD(predict, at::Tensor(const CausalLm&, const Model&, Pass&));
  METHOD(metrics, Metrics(const CausalLm&, const Dataset&, std::span<const float>));
  METHOD(metric_names, std::vector<std::string>(const CausalLm&));
  static_assert(kCopyable<CausalLm>);
}
}  // namespace compat

#include <lockstep/tasks/cross_encoder.h>
namespace compat {
TEST(Declarations, TasksCrossEncoder) {
  static_assert(std::is_convertible_v<CrossEncoder*, Task*>);
  CONSTRUCTOR(CrossEncoder, const Job&, ModelSource&, Purpose);
  METHOD(corpus_options, CorpusOptions(const CrossEncoder&));
  METHOD(annotate, void(const CrossEncoder&, ModelSource&, const Corpus&));
  METHOD(collate, Batch(const CrossEncoder&, std::span<const KeyedExample>, const Model&));
  METHOD(train, at::Tensor(const CrossEncoder&, const Model&, Pass&, const at::Tensor&));
  METHOD(predict, at::Tensor(const CrossEncoder&, const Model&, Pass&));
  METHOD(metrics, Metrics(const CrossEncoder&, const Dataset&, std::span<const float>));
  METHOD(metric_names, std::vector<std::string>(const CrossEncoder&));
  METHOD(score, double(const CrossEncoder&, float));
  static_assert(kCopyable<CrossEncoder>);
}
}  // namespace compat

#include <lockstep/tasks/generation.h>
namespace compat {
TEST(Declarations, TasksGeneration) {
  FUNCTION(choose_token, TokenId(std::span<const float>, const GenerationSettings&, double));
  FUNCTION(encode_prompt, std::vector<TokenId>(const std::string&, const Job&, const Tokenizer&,
                                               const Architecture&));
  FUNCTION(generate, std::string(const Model&, const Ops&, const ModelSource&, const Job&,
                                 const std::string&, const Heartbeat&));
}
}  // namespace compat

#include <lockstep/tasks/metrics.h>
namespace compat {
TEST(Declarations, TasksMetrics) {
  FUNCTION(pearson, double(std::span<const double>, std::span<const double>));
  FUNCTION(spearman, double(std::span<const double>, std::span<const double>));
  FUNCTION(accuracy, double(std::span<const int>, std::span<const int>));
  FUNCTION(macro_f1, double(std::span<const int>, std::span<const int>));
  AGGREGATE(Candidate, MEMBER(query, std::uint64_t), MEMBER(score, double), MEMBER(label, double));
  DEFAULTS(Candidate, it.query == 0, it.score == 0, it.label == 0);
  AGGREGATE(RankingMetrics, MEMBER(mrr_at_10, double), MEMBER(ndcg_at_10, double),
            MEMBER(map, double), MEMBER(recall_at_1, double), MEMBER(recall_at_5, double),
            MEMBER(recall_at_10, double));
  FUNCTION(ranking_metrics, RankingMetrics(std::span<const Candidate>));
  static_assert(kCopyable<Candidate, RankingMetrics>);
}
}  // namespace compat

#include <lockstep/optim/clipping.h>
namespace compat {
TEST(Declarations, OptimClipping) {
  FUNCTION(chunk_elements, std::int64_t(at::Device));
  FUNCTION(sum_of_squares, at::Tensor(const at::Tensor&));
  FUNCTION(clipping_divisor, at::Tensor(const at::Tensor&, double));
}
}  // namespace compat

#include <lockstep/optim/sharding.h>
namespace compat {
TEST(Declarations, OptimSharding) {
  static_assert(kEveryRank == -1);
  AGGREGATE(Extent, MEMBER(begin, std::int64_t), MEMBER(count, std::int64_t));
  DEFAULTS(Extent, it.begin == 0, it.count == 0);
  AGGREGATE(Piece, MEMBER(extent, Extent), MEMBER(rank, int), MEMBER(state_offset, std::int64_t));
  DEFAULTS(Piece, it.rank == kEveryRank, it.state_offset == 0);
  CONSTRUCTOR(Sharding, std::int64_t, std::int64_t, int, int, bool);
  METHOD(sharded, bool(const Sharding&));
  METHOD(buckets, const std::vector<Extent>&(const Sharding&));
  METHOD(own_slice, Extent(const Sharding&, Extent));
  METHOD(state_length, std::int64_t(const Sharding&));
  METHOD(pieces, std::vector<Piece>(const Sharding&, Extent));
  METHOD(owns, bool(const Sharding&, const Piece&));
  static_assert(kCopyable<Extent, Piece, Sharding>);
}
}  // namespace compat

#include <lockstep/optim/state_tensor.h>
namespace compat {
TEST(Declarations, OptimStateTensor) {
  AGGREGATE(StateTensor::Part, MEMBER(rank, int), MEMBER(elements, std::int64_t),
            MEMBER(data, at::Tensor), MEMBER(compute, std::function<at::Tensor()>));
  DEFAULTS(StateTensor::Part, it.rank == kEveryRank, it.elements == 0);
  AGGREGATE(StateTensor, MEMBER(info, TensorInfo), MEMBER(parts, std::vector<StateTensor::Part>));
  FUNCTION(replicated, StateTensor(std::string, const at::Tensor&));
  static_assert(kCopyable<StateTensor::Part, StateTensor>);
}
}  // namespace compat

#include <lockstep/optim/loss_scaler.h>
namespace compat {
TEST(Declarations, OptimLossScaler) {
  static_assert(LossScaler::kLowest == 1);
  static_assert(LossScaler::kInitial == 65536);
  static_assert(LossScaler::kGrowthInterval == 2000);
  CONSTRUCTOR(LossScaler, bool, at::Device);
  METHOD(scale, const at::Tensor&(const LossScaler&));
  METHOD(update, void(LossScaler&, const at::Tensor&));
  METHOD(state, std::vector<StateTensor>(const LossScaler&));
  static_assert(kCopyable<LossScaler>);
}
}  // namespace compat

#include <lockstep/optim/optimizer.h>
namespace compat {
struct OwnOptimizer : Optimizer {
  void step(const Update&) override;
  [[nodiscard]] std::vector<StateTensor> state() const override;
};

TEST(Declarations, OptimOptimizer) {
  AGGREGATE(Update, MEMBER(step, std::int64_t), MEMBER(learning_rate, double),
            MEMBER(divisor, at::Tensor), MEMBER(skip, at::Tensor));
  DEFAULTS(Update, it.step == 0, it.learning_rate == 0);
  METHOD(step, void(Optimizer&, const Update&));
  METHOD(state, std::vector<StateTensor>(const Optimizer&));
  static_assert(!std::is_abstract_v<OwnOptimizer> && std::has_virtual_destructor_v<Optimizer>);
  FUNCTION(shards_state, bool(const OptimizerSettings&));
  FUNCTION(optimizer_state_bytes, std::int64_t(OptimizerKind, const Parameters&));
  FUNCTION(make_optimizer, std::unique_ptr<Optimizer>(const OptimizerSettings&, const Parameters&,
                                                      const Sharding&, const Ops&));
  static_assert(kCopyable<Update>);
}
}  // namespace compat

#include <lockstep/optim/schedule.h>
namespace compat {
TEST(Declarations, OptimSchedule) {
  CONSTRUCTOR(Schedule, const ScheduleSettings&, std::int64_t);
  METHOD(steps, std::int64_t(const Schedule&));
  METHOD(steps_per_epoch, std::int64_t(const Schedule&));
  METHOD(warmup_steps, std::int64_t(const Schedule&));
  METHOD(learning_rate, double(const Schedule&, std::int64_t));
  METHOD(in_steps, std::int64_t(const Schedule&, double));
  static_assert(kCopyable<Schedule>);
}
}  // namespace compat

#include <lockstep/comm/device_choice.h>
namespace compat {
TEST(Declarations, CommDeviceChoice) {
  AGGREGATE(Gpu, MEMBER(index, int), MEMBER(uuid, std::string), MEMBER(name, std::string),
            MEMBER(memory_bytes, std::int64_t), MEMBER(compute_capability, int));
  DEFAULTS(Gpu, it.index == 0, it.memory_bytes == 0, it.compute_capability == 0);
  AGGREGATE(Inventory, MEMBER(gpus, std::vector<Gpu>), MEMBER(obstacle, std::string),
            MEMBER(driver_version, std::string));
  FUNCTION(read_inventory, Inventory(int));
  FUNCTION(read_inventory, Inventory(int, const fs::path&));
  FUNCTION(visible_gpus, std::vector<Gpu>(const Inventory&, const Environment&));
  AGGREGATE(RankSite, MEMBER(host, std::string), MEMBER(node, int), MEMBER(inventory, Inventory),
            MEMBER(environment, Environment));
  DEFAULTS(RankSite, it.node == 0);
  AGGREGATE(Placement, MEMBER(gpus, std::vector<Gpu>), MEMBER(warnings, std::vector<std::string>),
            MEMBER(notes, std::vector<std::string>), MEMBER(advice, std::string));
  FUNCTION(choose_devices, Placement(const HardwareSettings&, const std::vector<RankSite>&));
  FUNCTION(place_ranks,
           Placement(World&, const HardwareSettings&, const Inventory&, const Environment&));
  static_assert(kCopyable<Gpu, Inventory, RankSite, Placement>);
}
}  // namespace compat

#include <lockstep/comm/nccl_api.h>
namespace compat {
struct OwnNcclApi : NcclApi {
  [[nodiscard]] std::string version() const override;
  std::string unique_id() override;
  void init(const std::string&, int, int) override;
  void all_reduce(const float*, float*, std::size_t, c10::Stream) override;
  void reduce_scatter(const float*, float*, std::size_t, c10::Stream) override;
  void all_gather(const float*, float*, std::size_t, c10::Stream) override;
  bool ready() override;
  void finalize() override;
  void destroy() override;
  void abort() noexcept override;
};

TEST(Declarations, CommNcclApi) {
  METHOD(version, std::string(const NcclApi&));
  METHOD(unique_id, std::string(NcclApi&));
  METHOD(init, void(NcclApi&, const std::string&, int, int));
  METHOD(all_reduce, void(NcclApi&, const float*, float*, std::size_t, c10::Stream));
  METHOD(reduce_scatter, void(NcclApi&, const float*, float*, std::size_t, c10::Stream));
  METHOD(all_gather, void(NcclApi&, const float*, float*, std::size_t, c10::Stream));
  METHOD(ready, bool(NcclApi&));
  METHOD(finalize, void(NcclApi&));
  METHOD(destroy, void(NcclApi&));
  METHOD(abort, void(NcclApi&));
  static_assert(!std::is_abstract_v<OwnNcclApi> && std::has_virtual_destructor_v<NcclApi>);
  FUNCTION(share_nccl_id, std::string(World&, NcclApi&));
}
}  // namespace compat

#include <lockstep/comm/accelerator.h>
namespace compat {
struct OwnAccelerator : Accelerator {
  [[nodiscard]] std::string description() const override;
  [[nodiscard]] Inventory inventory() const override;
  at::Device open(const Gpu&) override;
  [[nodiscard]] std::int64_t peak_allocated_bytes() const override;
  std::unique_ptr<NcclApi> make_nccl() override;
};

TEST(Declarations, CommAccelerator) {
  METHOD(description, std::string(const Accelerator&));
  METHOD(inventory, Inventory(const Accelerator&));
  METHOD(open, at::Device(Accelerator&, const Gpu&));
  METHOD(peak_allocated_bytes, std::int64_t(const Accelerator&));
  METHOD(make_nccl, std::unique_ptr<NcclApi>(Accelerator&));
  static_assert(!std::is_abstract_v<OwnAccelerator> && std::has_virtual_destructor_v<Accelerator>);
  FUNCTION(make_accelerator, std::unique_ptr<Accelerator>());
}
}  // namespace compat

#include <lockstep/comm/world.h>
namespace compat {
TEST(Declarations, CommWorld) {
  CONSTRUCTOR(World, const Environment&);
  METHOD(rank, int(const World&));
  METHOD(size, int(const World&));
  METHOD(is_root, bool(const World&));
  METHOD(node_ranks, const std::vector<int>&(const World&));
  METHOD(local_rank, int(const World&));
  METHOD(host, const std::string&(const World&, int));
  FUNCTION(World::library_version, std::string());
  METHOD(barrier, void(World&));
  METHOD(broadcast, void(World&, std::span<std::byte>));
  METHOD(broadcast, void(World&, std::string&));
  METHOD(all_gather, std::vector<std::string>(World&, const std::string&));
  METHOD(all_gather, std::vector<double>(World&, double));
  METHOD(any, std::uint32_t(World&, std::uint32_t));
  METHOD(send, void(World&, int, std::span<const std::byte>));
  METHOD(receive, void(World&, int, std::span<std::byte>));
  METHOD(set_timeout, void(World&, std::chrono::duration<double>));
  METHOD(beat, void(World&));
  METHOD(heartbeat, Heartbeat(World&));
  METHOD(wait_until, void(World&, const std::function<bool()>&));
  METHOD(on_failure, std::shared_ptr<void>(World&, std::function<void()>));
  METHOD(fail, void(World&, int, const std::string&));
}
}  // namespace compat

#include <lockstep/comm/collectives.h>
namespace compat {
struct OwnCollectives : Collectives {
  [[nodiscard]] std::string name() const override;
  void all_reduce(const at::Tensor&) override;
  void reduce_scatter(const at::Tensor&) override;
  void all_gather(const at::Tensor&) override;
  void join() override;
  void check() override;
};

TEST(Declarations, CommCollectives) {
  METHOD(name, std::string(const Collectives&));
  METHOD(all_reduce, void(Collectives&, const at::Tensor&));
  METHOD(reduce_scatter, void(Collectives&, const at::Tensor&));
  METHOD(all_gather, void(Collectives&, const at::Tensor&));
  METHOD(join, void(Collectives&));
  METHOD(check, void(Collectives&));
  static_assert(!std::is_abstract_v<OwnCollectives> && std::has_virtual_destructor_v<Collectives>);
  FUNCTION(make_mpi_collectives, std::unique_ptr<Collectives>(World&));
  FUNCTION(make_nccl_collectives,
           std::unique_ptr<Collectives>(World&, c10::Device, std::unique_ptr<NcclApi>,
                                        std::chrono::duration<double>));
  FUNCTION(time_all_reduce,
           double(World&, Collectives&, c10::Device, std::int64_t, std::chrono::duration<double>));
}
}  // namespace compat

#include <lockstep/comm/cpu_share.h>
namespace compat {
TEST(Declarations, CommCpuShare) {
  AGGREGATE(CpuShare, MEMBER(threads, int), MEMBER(node_threads, int),
            MEMBER(binding, std::string));
  DEFAULTS(CpuShare, it.threads == 1, it.node_threads == 1);
  FUNCTION(claim_cpu_share, CpuShare(World&, std::optional<std::int64_t>, const Environment&));
  static_assert(kCopyable<CpuShare>);
}
}  // namespace compat

#include <lockstep/comm/float_exchange.h>
namespace compat {
TEST(Declarations, CommFloatExchange) {
  CONSTRUCTOR(FloatExchange, World&);
  METHOD(all_reduce, void(FloatExchange&, std::span<float>));
  METHOD(reduce_scatter, void(FloatExchange&, std::span<float>));
  METHOD(all_gather, void(FloatExchange&, std::span<float>));
  METHOD(wait, void(FloatExchange&));
}
}  // namespace compat

#include <lockstep/comm/marker.h>
namespace compat {
TEST(Declarations, CommMarker) {
  CONSTRUCTOR(Marker, c10::Device);
  METHOD(reached, bool(const Marker&));
  METHOD(seconds_since, double(const Marker&, const Marker&));
  static_assert(kMovable<Marker>);
}
}  // namespace compat

#include <lockstep/report/append_log.h>
namespace compat {
TEST(Declarations, ReportAppendLog) {
  CONSTRUCTOR(AppendLog, const fs::path&);
  METHOD(append, void(AppendLog&, std::string_view));
  METHOD(sync, void(AppendLog&));
  static_assert(kMovable<AppendLog>);
}
}  // namespace compat

#include <lockstep/report/console.h>
namespace compat {
TEST(Declarations, ReportConsole) {
  FUNCTION(start_logging, void());
  FUNCTION(log_errors_only, void());
  FUNCTION(copy_log_to, void(const fs::path&));
  FUNCTION(logged_warnings, std::vector<std::string>());
}
}  // namespace compat

#include <lockstep/report/format.h>
namespace compat {
TEST(Declarations, ReportFormat) {
  FUNCTION(format_count, std::string(std::int64_t));
  FUNCTION(format_count, std::string(std::int64_t, std::string_view));
  FUNCTION(format_bytes, std::string(std::int64_t));
  FUNCTION(format_duration, std::string(double));
}
}  // namespace compat

#include <lockstep/report/metrics_log.h>
namespace compat {
TEST(Declarations, ReportMetricsLog) {
  static_assert(std::string_view(kSamplesFile) == "samples.jsonl");
  ALIAS(Figures, std::vector<std::pair<std::string, double>>);
  AGGREGATE(LogPosition, MEMBER(step, std::int64_t), MEMBER(evaluated, bool));
  DEFAULTS(LogPosition, it.step == 0, !it.evaluated);
  CONSTRUCTOR(MetricsLog, const fs::path&, const std::optional<fs::path>&, LogPosition);
  METHOD(add_training, void(MetricsLog&, std::int64_t, const Figures&));
  METHOD(add_evaluation, void(MetricsLog&, std::int64_t, const Figures&));
  METHOD(add_sample, void(MetricsLog&, std::int64_t, const std::string&, const std::string&));
  METHOD(sync, void(MetricsLog&));
  static_assert(kCopyable<LogPosition>);
  static_assert(kMovable<MetricsLog>);
}
}  // namespace compat

#include <lockstep/report/run_report.h>
namespace compat {
TEST(Declarations, ReportRunReport) {
  AGGREGATE(RankTime, MEMBER(place, std::string), MEMBER(seconds, Figures));
  AGGREGATE(RunReport, MEMBER(title, std::string), MEMBER(status, std::string),
            MEMBER(step, std::int64_t), MEMBER(total_steps, std::int64_t),
            MEMBER(metric, std::string), MEMBER(best_step, std::optional<std::int64_t>),
            MEMBER(final_metrics, Figures), MEMBER(ranks, std::vector<RankTime>),
            MEMBER(warnings, std::vector<std::string>), MEMBER(plan, std::string),
            MEMBER(job_yaml, std::string));
  DEFAULTS(RunReport, it.step == 0, it.total_steps == 0);
  FUNCTION(render_report, std::string(const RunReport&, const fs::path&, const fs::path&));
  static_assert(kCopyable<RankTime, RunReport>);
}
}  // namespace compat

#include <lockstep/training/identity.h>
namespace compat {
TEST(Declarations, TrainingIdentity) {
  AGGREGATE(Identity, MEMBER(keys, std::map<std::string, std::string>),
            MEMBER(data, std::map<std::string, std::string>),
            MEMBER(global_batch_size, std::int64_t));
  DEFAULTS(Identity, it.global_batch_size == 0);
  FUNCTION(to_json, void(nlohmann::json&, const Identity&));
  FUNCTION(from_json, void(const nlohmann::json&, Identity&));
  FUNCTION(differing_keys, std::string(const Identity&, const Identity&));
  FUNCTION(differing_data, std::string(const Identity&, const Identity&));
  static_assert(kCopyable<Identity>);
}
}  // namespace compat

#include <lockstep/training/progress.h>
namespace compat {
TEST(Declarations, TrainingProgress) {
  AGGREGATE(Evaluated, MEMBER(step, std::int64_t), MEMBER(metrics, std::map<std::string, double>),
            MEMBER(checksum, std::string));
  DEFAULTS(Evaluated, it.step == 0);
  METHOD(evaluated_now, bool(const Progress&));
  METHOD(best_is_now, bool(const Progress&));
  AGGREGATE(Progress, MEMBER(step, std::int64_t), MEMBER(examples_seen, std::int64_t),
            MEMBER(tokens_seen, std::int64_t), MEMBER(skipped_steps, std::int64_t),
            MEMBER(failures_in_a_row, std::int64_t), MEMBER(training_seconds, double),
            MEMBER(unlogged_loss, double), MEMBER(unlogged_steps, std::int64_t),
            MEMBER(latest, std::optional<Evaluated>), MEMBER(best, std::optional<Evaluated>),
            MEMBER(evaluations_since_best, std::int64_t), MEMBER(weight_checks, std::int64_t));
  DEFAULTS(Progress, it.step == 0, it.examples_seen == 0, it.tokens_seen == 0,
           it.skipped_steps == 0, it.failures_in_a_row == 0, it.training_seconds == 0,
           it.unlogged_loss == 0, it.unlogged_steps == 0, it.evaluations_since_best == 0,
           it.weight_checks == 0);
  FUNCTION(to_json, void(nlohmann::json&, const Progress&));
  FUNCTION(from_json, void(const nlohmann::json&, Progress&));
  static_assert(kCopyable<Evaluated, Progress>);
}
}  // namespace compat

#include <lockstep/training/checkpoint.h>
namespace compat {
TEST(Declarations, TrainingCheckpoint) {
  static_assert(kCheckpointFormat == 1);
  static_assert(std::string_view(kWeightsFile) == "model.safetensors");
  static_assert(std::string_view(kOptimizerFile) == "optimizer.safetensors");
  static_assert(std::string_view(kAdapterFolder) == "adapter");
  static_assert(std::string_view(kAdapterFile) == "adapter/adapter_model.safetensors");
  static_assert(std::string_view(kAdapterConfigFile) == "adapter/adapter_config.json");
  FUNCTION(trained_file, const char*(bool));
  ALIAS(Payload, std::function<void(const std::function<void(std::span<const std::byte>)>&)>);
  AGGREGATE(ModelFiles, MEMBER(small, std::map<std::string, std::string>), MEMBER(weights, Payload),
            MEMBER(adapter, Payload));
  AGGREGATE(Checkpoint, MEMBER(folder, fs::path), MEMBER(identity, Identity),
            MEMBER(progress, Progress), MEMBER(checksums, std::map<std::string, std::string>));
  AGGREGATE(DamagedCheckpoint, MEMBER(reason, std::string));
  FUNCTION(checkpoint_folder, fs::path(const fs::path&, std::int64_t));
  FUNCTION(list_checkpoints, std::vector<std::int64_t>(const fs::path&));
  FUNCTION(read_checkpoint,
           std::variant<Checkpoint, DamagedCheckpoint>(const fs::path&, const Heartbeat&));
  FUNCTION(write_checkpoint,
           void(Checkpoint&, const ModelFiles&, const Payload&, const Heartbeat&));
  FUNCTION(update_checkpoint, void(const Checkpoint&));
  FUNCTION(rotate_checkpoints, void(const fs::path&, std::int64_t, const Progress&));
  FUNCTION(discard_checkpoint, void(const fs::path&));
  FUNCTION(remove_leftovers, void(const fs::path&));
  FUNCTION(publish_model, void(const fs::path&, const ModelFiles&, const Heartbeat&));
  FUNCTION(file_payload, Payload(const fs::path&));
  FUNCTION(with_retries, void(std::string_view, const Heartbeat&, const std::function<void()>&));
  static_assert(kCopyable<ModelFiles, Checkpoint, DamagedCheckpoint>);
}
}  // namespace compat

#include <lockstep/training/rank.h>
namespace compat {
TEST(Declarations, TrainingRank) {
  CONSTRUCTOR(Rank, World&, Accelerator&, HardwareSettings, Environment);
  METHOD(world, World & (const Rank&));
  METHOD(environment, const Environment&(const Rank&));
  METHOD(cpu, const CpuShare&(const Rank&));
  METHOD(device, at::Device(const Rank&));
  METHOD(gpu, const Gpu*(const Rank&));
  METHOD(dtype, at::ScalarType(const Rank&));
  METHOD(precision, std::string(const Rank&));
  METHOD(connect, void(Rank&));
  METHOD(collectives, Collectives & (const Rank&));
  METHOD(target, OpsTarget(const Rank&, OpsTarget));
  METHOD(check_ops_everywhere, std::vector<OpCheck>(const Rank&, const OpsTarget&));
  METHOD(choose_ops, Ops(const Rank&, const OpsTarget&));
  METHOD(all_round_alike, bool(const Rank&));
  METHOD(describe_ranks, std::vector<std::string>(const Rank&));
  METHOD(peak_memory_bytes, std::int64_t(const Rank&));
  METHOD(own_peak_memory_bytes, std::int64_t(const Rank&));
  FUNCTION(find_dissenter, std::string(World&, const std::string&));
  static_assert(kMovable<Rank>);
}
}  // namespace compat

#include <lockstep/training/workload.h>
namespace compat {
TEST(Declarations, TrainingWorkload) {
  AGGREGATE(Workload, MEMBER(source, ModelSource), MEMBER(task, std::unique_ptr<Task>),
            MEMBER(model, std::unique_ptr<Model>), MEMBER(ops, Ops), MEMBER(corpus, Corpus),
            MEMBER(frozen_checksum, std::string));
  FUNCTION(require_same_files, void(World&, const std::string&, std::string_view));
  FUNCTION(open_workload, Workload(Rank&, Job&, Purpose));
  FUNCTION(open_workload, Workload(Rank&, Job&, Purpose, bool));
  FUNCTION(corpus_options, CorpusOptions(const Rank&, const Job&, const Task&));
  FUNCTION(load_data, void(Workload&, Rank&, const Job&));
  FUNCTION(load_model, void(Workload&, Rank&, const Job&));
  static_assert(kMovable<Workload>);
}
}  // namespace compat

#include <lockstep/training/evaluation.h>
namespace compat {
TEST(Declarations, TrainingEvaluation) {
  AGGREGATE(EvaluationOptions, MEMBER(batch_size, std::int64_t), MEMBER(on_all_ranks, bool),
            MEMBER(interrupted, std::function<bool()>));
  DEFAULTS(EvaluationOptions, it.batch_size == 8, !it.on_all_ranks, it.interrupted != nullptr);
  FUNCTION(predict, std::optional<std::vector<float>>(Rank&, const Workload&, const Dataset&,
                                                      const EvaluationOptions&));
  FUNCTION(evaluate, std::optional<Metrics>(Rank&, const Workload&, const Dataset&,
                                            const EvaluationOptions&));
  FUNCTION(describe, std::string(const Metrics&));
  static_assert(kCopyable<EvaluationOptions>);
}
}  // namespace compat

#include <lockstep/training/plan.h>
namespace compat {
TEST(Declarations, TrainingPlan) {
  AGGREGATE(Plan, MEMBER(output_dir, fs::path), MEMBER(resume_from, fs::path),
            MEMBER(progress, Progress), MEMBER(global_batch_size, std::int64_t),
            MEMBER(schedule, Schedule), MEMBER(eval_interval, std::int64_t),
            MEMBER(save_interval, std::int64_t), MEMBER(evaluates, bool),
            MEMBER(metric, std::string), MEMBER(greater_is_better, bool),
            MEMBER(saves_in_background, bool), MEMBER(description, std::string));
  FUNCTION(choose_metric, std::string(const Job&, const Workload&));
  FUNCTION(make_plan, Plan(const Rank&, const Job&, const Workload&, std::int64_t));
  FUNCTION(describe_plan, std::string(const Plan&, const Rank&, const Job&, const Workload&));
  static_assert(kCopyable<Plan>);
}
}  // namespace compat

#include <lockstep/training/final_scores.h>
namespace compat {
TEST(Declarations, TrainingFinalScores) {
  FUNCTION(score_saved_model,
           std::optional<Metrics>(Rank&, const Workload&, const Job&, const Plan&, const Progress&,
                                  const EvaluationOptions&));
}
}  // namespace compat

#include <lockstep/training/phase_clock.h>
namespace compat {
TEST(Declarations, TrainingPhaseClock) {
  static_assert(count_from_zero(Phase::kData, Phase::kForward, Phase::kBackward, Phase::kWait,
                                Phase::kOptimizer, Phase::kEvaluation, Phase::kSaving));
  static_assert(kStepPhases == 5);
  static_assert(kPhaseNames[0] == "data" && kPhaseNames[1] == "forward" &&
                kPhaseNames[2] == "backward" && kPhaseNames[3] == "communication wait" &&
                kPhaseNames[4] == "optimizer" && kPhaseNames[5] == "evaluation" &&
                kPhaseNames[6] == "saving");
  ALIAS(PhaseSeconds, std::array<double, kPhaseNames.size()>);
  CONSTRUCTOR(PhaseClock, c10::Device);
  METHOD(enter, void(PhaseClock&, Phase));
  METHOD(stop, void(PhaseClock&));
  METHOD(reached, bool(const PhaseClock&));
  METHOD(add_to, void(const PhaseClock&, PhaseSeconds&));
  static_assert(kMovable<PhaseClock>);
}
}  // namespace compat

#include <lockstep/training/reducer.h>
namespace compat {
TEST(Declarations, TrainingReducer) {
  CONSTRUCTOR(GradientReducer, const Parameters&, const Sharding&, Collectives&);
  METHOD(reduce_from, void(GradientReducer&, std::int64_t));
  METHOD(finish, void(GradientReducer&));
  METHOD(own_squared_norm, at::Tensor(const GradientReducer&));
  METHOD(gather_values, void(const GradientReducer&));
  static_assert(kCopyable<GradientReducer>);
}
}  // namespace compat

#include <lockstep/training/stepper.h>
namespace compat {
TEST(Declarations, TrainingStepper) {
  AGGREGATE(PreparedStep, MEMBER(index, std::int64_t), MEMBER(share, StepShare),
            MEMBER(batches, std::vector<Batch>), MEMBER(clock, PhaseClock));
  AGGREGATE(QueuedStep, MEMBER(index, std::int64_t), MEMBER(examples, std::int64_t),
            MEMBER(tokens, std::int64_t), MEMBER(own_tokens, std::int64_t),
            MEMBER(learning_rate, double), MEMBER(status, at::Tensor), MEMBER(clock, PhaseClock));
  AGGREGATE(StepOutcome, MEMBER(loss, double), MEMBER(gradient_norm, double),
            MEMBER(loss_scale, double), MEMBER(skipped, bool), MEMBER(seconds, PhaseSeconds));
  DEFAULTS(StepOutcome, it.loss == 0, it.gradient_norm == 0, it.loss_scale == 1, !it.skipped);
  CONSTRUCTOR(Stepper, Rank&, Workload&, const Job&, const DistributedSampler&);
  METHOD(prepare, PreparedStep(const Stepper&, std::int64_t));
  METHOD(run, QueuedStep(Stepper&, PreparedStep, double));
  METHOD(read, StepOutcome(const Stepper&, const QueuedStep&));
  METHOD(state, std::vector<StateTensor>(const Stepper&));
  static_assert(kCopyable<StepOutcome>);
  static_assert(kMovable<PreparedStep, QueuedStep, Stepper>);
}
}  // namespace compat

#include <lockstep/training/stragglers.h>
namespace compat {
TEST(Declarations, TrainingStragglers) {
  AGGREGATE(RankPace, MEMBER(seconds, double), MEMBER(tokens, double));
  DEFAULTS(RankPace, it.seconds == 0, it.tokens == 0);
  AGGREGATE(Straggler, MEMBER(rank, int), MEMBER(slowdown, double));
  DEFAULTS(Straggler, it.rank == 0, it.slowdown == 1);
  static_assert(StragglerFinder::kStepsPerWindow == 5);
  METHOD(observe, std::vector<Straggler>(StragglerFinder&, std::span<const RankPace>));
  static_assert(kCopyable<RankPace, Straggler, StragglerFinder>);
}
}  // namespace compat

#include <lockstep/training/ledger.h>
namespace compat {
TEST(Declarations, TrainingLedger) {
  CONSTRUCTOR(Ledger, Rank&, const Stepper&, const Schedule&, const OutputSettings&, Progress&,
              MetricsLog*);
  METHOD(add, void(Ledger&, QueuedStep));
  METHOD(drain, void(Ledger&));
  METHOD(resume_timing, void(Ledger&));
  METHOD(last_step_seconds, double(const Ledger&));
  METHOD(add_pause, void(Ledger&, Phase, double));
  METHOD(spent, const PhaseSeconds&(const Ledger&));
}
}  // namespace compat

#include <lockstep/training/memory_estimate.h>
namespace compat {
TEST(Declarations, TrainingMemoryEstimate) {
  METHOD(total, std::int64_t(const MemoryEstimate&));
  AGGREGATE(MemoryEstimate, MEMBER(weights, std::int64_t), MEMBER(gradients, std::int64_t),
            MEMBER(optimizer, std::int64_t), MEMBER(activations, std::int64_t));
  DEFAULTS(MemoryEstimate, it.weights == 0, it.gradients == 0, it.optimizer == 0,
           it.activations == 0);
  FUNCTION(estimate_memory, MemoryEstimate(const Model&, const Job&, int, std::int64_t));
  FUNCTION(memory_advice, std::string(const Job&));
  static_assert(kCopyable<MemoryEstimate>);
}
}  // namespace compat

#include <lockstep/training/tensor_stream.h>
namespace compat {
TEST(Declarations, TrainingTensorStream) {
  ALIAS(ByteSink, std::function<void(std::span<const std::byte>)>);
  FUNCTION(stored_bytes, std::int64_t(std::span<const StateTensor>));
  FUNCTION(stream_tensors, void(World&, std::span<const StateTensor>, const ByteSink&));
  FUNCTION(checksum_of, std::string(World&, std::span<const StateTensor>));
  FUNCTION(restore_tensors, void(World&, std::span<const StateTensor>, const fs::path&));
}
}  // namespace compat

#include <lockstep/training/model_tensors.h>
namespace compat {
TEST(Declarations, TrainingModelTensors) {
  METHOD(trained, const std::vector<StateTensor>&(const ModelTensors&));
  AGGREGATE(ModelTensors, MEMBER(merged, std::vector<StateTensor>),
            MEMBER(adapter, std::vector<StateTensor>));
  FUNCTION(model_tensors, ModelTensors(const Workload&));
  FUNCTION(small_model_files, std::map<std::string, std::string>(const Workload&, const Job&));
  FUNCTION(restore_model, void(World&, const Workload&, const fs::path&));
  static_assert(kCopyable<ModelTensors>);
}
}  // namespace compat

#include <lockstep/training/reporter.h>
namespace compat {
TEST(Declarations, TrainingReporter) {
  CONSTRUCTOR(Reporter, const Rank&, const Job&, const Plan&);
  METHOD(update, void(Reporter&, const Progress&, const PhaseSeconds&));
  METHOD(finish,
         void(Reporter&, const Progress&, const PhaseSeconds&, const std::optional<Metrics>&));
  static_assert(kCopyable<Reporter>);
}
}  // namespace compat

#include <lockstep/training/run_folder.h>
namespace compat {
TEST(Declarations, TrainingRunFolder) {
  static_assert(std::string_view(kJobFile) == "job.yaml");
  static_assert(std::string_view(kSummaryFile) == "summary.json");
  static_assert(std::string_view(kMetricsFile) == "metrics.jsonl");
  static_assert(std::string_view(kReportFile) == "report.html");
  static_assert(std::string_view(kLogFile) == "train.log");
  static_assert(std::string_view(kEventsFolder) == "runs");
  CONSTRUCTOR(RunFolder, const Job&, Identity, Heartbeat);
  METHOD(path, const fs::path&(const RunFolder&));
  METHOD(finished, bool(const RunFolder&));
  METHOD(resume_from, const std::optional<Checkpoint>&(const RunFolder&));
  METHOD(resumes_own_checkpoint, bool(const RunFolder&));
  METHOD(open, void(RunFolder&, const Identity&, const std::map<std::string, std::string>&));
  static_assert(kMovable<RunFolder>);
}
}  // namespace compat

#include <lockstep/training/saver.h>
namespace compat {
TEST(Declarations, TrainingSaver) {
  AGGREGATE(SaveSettings, MEMBER(output_dir, fs::path),
            MEMBER(small_files, std::map<std::string, std::string>), MEMBER(identity, Identity),
            MEMBER(total_limit, std::int64_t), MEMBER(in_background, bool));
  DEFAULTS(SaveSettings, it.total_limit == 0, !it.in_background);
  AGGREGATE(SaveRequest, MEMBER(checkpoint, bool), MEMBER(model, bool));
  DEFAULTS(SaveRequest, !it.checkpoint, !it.model);
  CONSTRUCTOR(Saver, World&, const Workload&, std::vector<StateTensor>, SaveSettings,
              std::optional<Checkpoint>);
  METHOD(save, void(Saver&, SaveRequest, Progress&));
  METHOD(check, void(Saver&));
  METHOD(finish, void(Saver&));
  METHOD(last_seconds, double(const Saver&));
  static_assert(kCopyable<SaveSettings, SaveRequest>);
}
}  // namespace compat

#include <lockstep/training/stop.h>
namespace compat {
TEST(Declarations, TrainingStop) {
  FUNCTION(catch_stop_signal, void(int));
  CONSTRUCTOR(StopWatcher, std::optional<double>, const Environment&, Stopwatch);
  METHOD(note_progress, void(StopWatcher&));
  METHOD(reason, std::string(const StopWatcher&, double));
  static_assert(kCopyable<StopWatcher>);
}
}  // namespace compat

#include <lockstep/training/trainer.h>
namespace compat {
TEST(Declarations, TrainingTrainer) {
  CONSTRUCTOR(Trainer, Rank&, Workload&, const Job&, Plan, const Identity&, RunFolder*,
              StopWatcher&);
  METHOD(run, bool(Trainer&));
  METHOD(progress, const Progress&(const Trainer&));
}
}  // namespace compat

#include <lockstep/cli/run.h>
namespace compat {
TEST(Declarations, CliRun) { FUNCTION(run, int(std::span<const std::string>, Accelerator&)); }
}  // namespace compat
