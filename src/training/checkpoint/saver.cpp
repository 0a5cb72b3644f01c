#include "lockstep/training/saver.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/base/stopwatch.h"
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
    world_->any(0);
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
  const auto [lowest, highest] = parameters_->values().aminmax();
  if (!std::isfinite(lowest.item<double>()) || !std::isfinite(highest.item<double>())) {
    throw Error("the weights are not finite at step {}, so they are not saved. Lower learning_rate",
                progress.step);
  }
  const std::string checksum = checksum_of(*world_, tensors_.trained());
  if (const std::string rank = first_differing_rank(*world_, checksum); !rank.empty()) {
    throw Error(
        "at step {}, {} has different weights from rank 0, so nothing is saved. Suspect its "
        "hardware; the same command resumes from the last checkpoint",
        progress.step, rank);
  }
  ++progress.weight_checks;
  if (progress.best_is_now()) progress.best->checksum = checksum;
}

void Saver::save_on_root(SaveRequest request, const Progress& progress) {
  const Stopwatch watch;
  const auto payload = [this](const std::vector<StateTensor>& tensors,
                              std::vector<std::byte>& copy) -> Payload {
    if (tensors.empty()) return {};
    const Payload direct = [this, &tensors](const ByteSink& sink) {
      stream_tensors(*world_, tensors, sink);
    };
    return settings_.in_background ? snapshot(direct, stored_bytes(tensors), copy) : direct;
  };
  const ModelFiles model{settings_.small_files, payload(tensors_.merged, weights_copy_),
                         payload(tensors_.adapter, adapter_copy_)};
  Payload optimizer = [this](const ByteSink& sink) { stream_optimizer(sink); };
  if (!settings_.in_background) {
    write(request, progress, model, optimizer);
    last_seconds_ = watch.seconds();
    return;
  }
  if (request.checkpoint)
    optimizer = snapshot(optimizer, stored_bytes(optimizer_state_), optimizer_copy_);
  writing_ = std::async(std::launch::async, [this, request, progress, model, optimizer, watch] {
    write(request, progress, model, optimizer);
    return watch.seconds();
  });
}

void Saver::send_shards() const {
  while (world_->any(0) != 0)
    stream_tensors(*world_, optimizer_state_, [](std::span<const std::byte>) {});
}

void Saver::stream_optimizer(const ByteSink& sink) const {
  world_->any(1);
  // The other ranks keep sending after a failed write, so the error has to wait for the end.
  std::exception_ptr failure;
  stream_tensors(*world_, optimizer_state_, [&](std::span<const std::byte> bytes) {
    try {
      if (!failure) sink(bytes);
    } catch (const Error&) {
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
      publish_model(output_dir, bound_to(output_dir, model), heartbeat);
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
