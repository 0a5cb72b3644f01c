#include "lockstep/training/saver.h"

#include <ATen/ops/stack.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/stopwatch.h"
#include "lockstep/ops/transfer.h"
#include "lockstep/report/format.h"
#include "lockstep/training/detail/agreement.h"

namespace lockstep {
namespace {

/// Copies a payload into `memory`, which is kept between saves, and returns a payload of that.
Payload snapshot(const Payload& source, std::int64_t size, std::vector<std::byte>& memory) {
  memory.clear();
  memory.reserve(size);
  source([&](std::span<const std::byte> bytes) {
    memory.insert(memory.end(), bytes.begin(), bytes.end());
  });
  return [&memory](const ByteSink& sink) {
    constexpr std::size_t kPart = std::size_t{4} << 20U;
    for (std::size_t first = 0; first < memory.size(); first += kPart) {
      sink(std::span(memory).subspan(first, std::min(kPart, memory.size() - first)));
    }
  };
}

bool has_finite_weights(const Parameters& parameters) {
  std::vector<at::Tensor> extremes;
  const auto add = [&](const at::Tensor& values) {
    if (!values.defined()) return;
    const auto [lowest, highest] = values.aminmax();
    extremes.insert(extremes.end(), {lowest, highest});
  };
  add(parameters.values());
  for (const Parameter& parameter : parameters) {
    for (const WeightShard& shard : parameter.shards) add(shard.value);
  }
  return at::stack(extremes).isfinite().all().item<bool>();
}

/// Sums of the bits of a flat buffer, taken on its device, so that comparing ranks costs no copy.
std::string bit_sums(const at::Tensor& values) {
  constexpr std::int64_t kColumns = kParameterAlignment / 2;
  const at::Tensor sums = values.view(at::kLong).view({-1, kColumns}).sum(0).cpu();
  Hasher hasher;
  hasher.add(bytes_of(sums));
  return hasher.hex();
}

}  // namespace

Saver::Saver(World& world, const Workload& workload, std::vector<StateTensor> optimizer_state,
             SaveSettings settings, std::optional<Checkpoint> existing)
    : world_(&world),
      parameters_(&workload.model->parameters),
      tensors_(model_tensors(workload)),
      optimizer_state_(std::move(optimizer_state)),
      settings_(std::move(settings)),
      newest_(std::move(existing)) {}

void Saver::save(SaveRequest request, Progress& progress) {
  finish();
  verify_weights(progress);
  if (world_->is_root()) {
    save_on_root(request, progress);
    world_->any(kNoMore);
  } else {
    send_shards();
  }
}

void Saver::check() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    last_seconds_ = writing_.get();
  }
}

void Saver::finish() {
  if (writing_.valid()) last_seconds_ = writing_.get();
  world_->barrier();
}

void Saver::verify_weights(Progress& progress) const {
  if (world_->any(has_finite_weights(*parameters_) ? 0 : 1) != 0) {
    throw Error("the weights are not finite at step {}, so they are not saved. Lower learning_rate",
                progress.step);
  }
  // A shard has one owner, so only what every rank holds can differ.
  const std::string rank = first_differing_rank(*world_, bit_sums(parameters_->values()));
  if (!rank.empty()) {
    throw Error(
        "at step {}, {} has different weights from rank 0, so nothing is saved. Suspect its "
        "hardware; the same command resumes from the last checkpoint",
        progress.step, rank);
  }
  ++progress.weight_checks;
}

void Saver::save_on_root(SaveRequest request, Progress& progress) {
  const Stopwatch watch;
  const auto payload = [this](Wanted wanted, bool needed, std::vector<std::byte>& copy) -> Payload {
    if (!needed) return {};
    const Payload direct = [this, wanted](const ByteSink& sink) { stream(wanted, sink); };
    return settings_.in_background ? snapshot(direct, stored_bytes(tensors(wanted)), copy) : direct;
  };
  const bool lora = !tensors_.adapter.empty();
  const MergeLora merge = settings_.form.merge;
  const bool merges =
      !lora || merge == MergeLora::kAlways || (merge == MergeLora::kEnd && request.last);
  const ModelFiles model{settings_.small_files, payload(kMerged, merges, weights_copy_),
                         payload(kAdapter, lora, adapter_copy_)};
  const Payload optimizer = payload(kOptimizerState, request.checkpoint, optimizer_copy_);
  if (progress.best_is_now() && progress.best->checksum.empty()) {
    Hasher hasher;
    (lora ? model.adapter : model.weights)([&](auto bytes) { hasher.add(bytes); });
    progress.best->checksum = hasher.hex();
  }
  if (!settings_.in_background) {
    write(request, progress, model, optimizer);
    last_seconds_ = watch.seconds();
    return;
  }
  writing_ = std::async(std::launch::async, [this, request, progress, model, optimizer, watch] {
    write(request, progress, model, optimizer);
    return watch.seconds();
  });
}

const std::vector<StateTensor>& Saver::tensors(Wanted wanted) const {
  if (wanted == kOptimizerState) return optimizer_state_;
  return wanted == kMerged ? tensors_.merged : tensors_.adapter;
}

void Saver::send_shards() const {
  while (const std::uint32_t wanted = world_->any(kNoMore))
    send_own_shards(*world_, tensors(static_cast<Wanted>(wanted)));
}

void Saver::stream(Wanted wanted, const ByteSink& sink) const {
  world_->any(wanted);
  // The other ranks keep sending after a failed write, so the error has to wait for the end.
  std::exception_ptr failure;
  stream_tensors(*world_, tensors(wanted), [&](std::span<const std::byte> bytes) {
    try {
      if (!failure) sink(bytes);
    } catch (const std::runtime_error&) {
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

fs::path Saver::folder() const {
  return settings_.claim_folder ? settings_.claim_folder() : settings_.output_dir;
}

ModelFiles Saver::bound_to(const fs::path& output_dir, ModelFiles model) const {
  model.before_renaming = [this, output_dir] {
    if (folder() != output_dir) throw Error("{} is another job's now", output_dir.string());
  };
  return model;
}

void Saver::write_or_update(const Progress& progress, const ModelFiles& model,
                            const Payload& optimizer) {
  const Stopwatch watch;
  const fs::path output_dir = folder();
  Checkpoint checkpoint{checkpoint_folder(output_dir, progress.step), settings_.identity, progress};
  std::error_code missing;
  if (newest_ && fs::equivalent(newest_->folder, checkpoint.folder, missing)) {
    checkpoint.checksums = newest_->checksums;
    update_checkpoint(checkpoint);
  } else {
    write_checkpoint(checkpoint, bound_to(output_dir, model), optimizer, world_->heartbeat());
    spdlog::info("Saved {} in {}", checkpoint.folder.string(), format_duration(watch.seconds()));
  }
  newest_ = std::move(checkpoint);
}

// The checkpoint comes first and the rotation last, so a kill at any point leaves the best model in
// at least one place that the newest checkpoint knows of.
void Saver::write(SaveRequest request, const Progress& progress, const ModelFiles& model,
                  const Payload& optimizer) {
  const Heartbeat heartbeat = world_->heartbeat();
  if (request.checkpoint) {
    with_retries(checkpoint_folder(settings_.output_dir, progress.step).string(), heartbeat,
                 [&] { write_or_update(progress, model, optimizer); });
  }
  if (request.model) {
    with_retries("the model", heartbeat, [&] {
      const fs::path output_dir = folder();
      SavedModel saved{bound_to(output_dir, model)};
      for (const StateTensor& tensor : tensors_.merged) saved.tensors.push_back(tensor.info);
      if (progress.best_is_now()) saved.checksum = progress.best->checksum;
      publish_in_form(output_dir, saved, settings_.form, heartbeat);
    });
  }
  if (!request.checkpoint) return;
  with_retries("the newest checkpoints", heartbeat, [&] {
    const fs::path output_dir = folder();
    rotate_checkpoints(output_dir, settings_.total_limit, progress);
    if (settings_.only_model) strip_older_checkpoints(output_dir, progress.step);
  });
}

}  // namespace lockstep
