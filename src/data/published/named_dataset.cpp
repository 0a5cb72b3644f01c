#include "lockstep/data/detail/named_dataset.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "../io/data_folder.h"
#include "../io/file_format.h"
#include "../strings/excerpt.h"
#include "config_splits.h"
#include "lockstep/base/error.h"
#include "lockstep/hub/detail/hub_dataset.h"
#include "lockstep/job/detail/data_keys.h"

namespace lockstep::data {
namespace {

constexpr const char* kCardYamlFile = ".huggingface.yaml";

/// A data set's files, in a folder or on the Hub.
class Repository {
 public:
  Repository(const Job& job, const Environment& environment, const Heartbeat& heartbeat)
      : name_(job.data.dataset.dataset_name) {
    std::error_code ignored;
    if (fs::is_regular_file(name_, ignored))
      throw InputError("it is a file; give it as train_file");
    if (fs::is_directory(name_, ignored)) {
      paths_ = list_folder(name_);
      if (fs::exists(name_ / kCardYamlFile)) paths_.emplace_back(kCardYamlFile);
      std::ranges::sort(paths_);
      return;
    }
    try {
      hub_.emplace(DatasetRequest{name_, job.data.dataset.dataset_revision, job.model.token,
                                  job.data.cache_dir},
                   environment, heartbeat);
    } catch (const InputError& error) {
      throw InputError("it is not a folder here, and cannot be fetched from the Hub: {}",
                       error.what());
    }
    std::ranges::copy(std::views::keys(hub_->files()), std::back_inserter(paths_));
  }

  Splits splits(const std::string& config) {
    if (Splits saved = hub_ ? Splits() : find_saved_splits(name_); !saved.empty() && config.empty())
      return saved;
    Splits found =
        splits_of_config(choose_config(text_of(kCardFile), text_of(kCardYamlFile), config), paths_);
    if (std::ranges::all_of(std::views::values(found), &std::vector<std::string>::empty))
      refuse_for_lack_of_data();
    return found;
  }

  [[nodiscard]] std::int64_t text_bytes(const std::vector<std::string>& files) const {
    std::int64_t bytes = 0;
    for (const std::string& file : files) {
      if (hub_ && has(file)) bytes += hub_->files().at(file) * typical_expansion(file);
    }
    return bytes;
  }

  /// `train preview` needs only a few rows.
  std::vector<std::string> fetch(const std::string& split, std::vector<std::string> files,
                                 bool first_only) {
    if (hub_ && first_only) files.resize(1);
    if (hub_ && !first_only) {
      if (!hub_->is_listed()) require_all_shards(files);
      std::int64_t bytes = 0;
      for (const std::string& file : files) bytes += has(file) ? hub_->files().at(file) : 0;
      spdlog::info("The split {} of {} takes {:.0f} MB", split, name_.string(),
                   std::ceil(static_cast<double>(bytes) / 1e6));
    }
    for (std::string& file : files) file = place_of(file);
    return files;
  }

  void finish() {
    if (!hub_) return;
    hub_->keep();
    spdlog::info("The data is {}, at the commit {}", name_.string(), hub_->commit());
    if (!hub_->is_listed())
      spdlog::warn(
          "the cache has no list of its files, so those that are cached are taken for all");
  }

 private:
  [[nodiscard]] bool has(const std::string& file) const {
    return std::ranges::binary_search(paths_, file);
  }

  fs::path place_of(const std::string& file) {
    if (!has(file))
      throw InputError("its card names {}, which is not among its files", excerpt(file));
    return hub_ ? hub_->fetch(file) : name_ / file;
  }

  /// Empty if there is no such file.
  std::string text_of(const std::string& file) {
    return has(file) ? read_file(place_of(file)) : "";
  }

  [[noreturn]] void refuse_for_lack_of_data() const {
    if (has(name_.filename().string() + ".py")) {
      throw InputError(
          "a Python script loads it, and cannot run here. If the Hub has converted it, "
          "download the branch refs/convert/parquet, and set train_file");
    }
    throw InputError("it has no Parquet, Arrow, JSON, CSV or text files for this config{}",
                     hub_ && !hub_->is_listed() ? " in the cache" : "");
  }

  fs::path name_;
  std::optional<HubDataset> hub_;
  std::vector<std::string> paths_;
};

/// The split for each key that needs one.
std::map<std::string, std::string> wanted_splits(const Job& job, Command command,
                                                 const Splits& splits) {
  const DatasetSettings& dataset = job.data.dataset;
  std::map<std::string, std::string> wanted = {{"train_file", dataset.dataset_train_split}};
  if (command == Command::kPreview) return wanted;
  if (!dataset.dataset_test_split.empty()) wanted["test_file"] = dataset.dataset_test_split;
  if (!dataset.dataset_validation_split.empty()) {
    wanted["validation_file"] = dataset.dataset_validation_split;
  } else if (splits.contains("validation") && dataset.dataset_train_split != "validation" &&
             (job.evaluation.evaluates() || command == Command::kEval)) {
    wanted["validation_file"] = "validation";
  }
  // Evaluation needs the training data only to split it.
  if (command == Command::kEval &&
      (wanted.contains("validation_file") || !job.data.validation_file.empty() ||
       (wanted.contains("test_file") && !splits.contains(dataset.dataset_train_split))))
    wanted.erase("train_file");
  std::erase_if(wanted,
                [&](const auto& one) { return !files_of_key(job.data, one.first).empty(); });
  return wanted;
}

const std::vector<std::string>& files_of_split(const Splits& splits, const std::string& split,
                                               std::string_view key) {
  const auto found = splits.find(split);
  if (found == splits.end()) {
    const std::vector<std::string> names(std::views::keys(splits).begin(),
                                         std::views::keys(splits).end());
    throw InputError("it has no split {}; set dataset_{}_split to one of {}", excerpt(split),
                     key.substr(0, key.find('_')), excerpts(names));
  }
  if (found->second.empty())
    throw InputError("none of the data files of its split {} is there", excerpt(split));
  return found->second;
}

}  // namespace

void open_named_dataset(Job& job, Command command, const Environment& environment,
                        const Heartbeat& heartbeat) try {
  DatasetSettings& dataset = job.data.dataset;
  const bool reads_data = command == Command::kTrain || command == Command::kEval ||
                          command == Command::kPlan || command == Command::kPreview;
  if (dataset.dataset_name.empty() || !reads_data || !dataset.filled_keys.empty()) return;
  Repository repository(job, environment, heartbeat);
  const Splits splits = repository.splits(dataset.dataset_config_name);
  Splits by_key;
  const auto wanted = wanted_splits(job, command, splits);
  for (const auto& [key, split] : wanted) by_key[key] = files_of_split(splits, split, key);
  if (command == Command::kPlan &&
      repository.text_bytes(by_key["train_file"]) > kMostBytesPlanned) {
    dataset.unfetched_bytes = repository.text_bytes(by_key["train_file"]);
    return;
  }
  for (const auto& [key, files] : by_key) {
    files_of_key(job.data, key) =
        repository.fetch(wanted.at(key), files, command == Command::kPreview);
    dataset.filled_keys.push_back(key);
  }
  repository.finish();
} catch (const InputError& error) {
  throw InputError("dataset_name: {}: {}", job.data.dataset.dataset_name, error.what());
}

}  // namespace lockstep::data
