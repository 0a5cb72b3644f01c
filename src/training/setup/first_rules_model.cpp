#include "first_rules_model.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "../checkpoint/checkpoint_record.h"
#include "../output/run_record.h"

namespace lockstep {
namespace {

/// The job that saved the model in that folder, if it ran under version 1.
std::optional<Identity> first_rules_job(const fs::path& folder) try {
  for (const char* name : {kRunFile, kRecordFile}) {
    if (folder.empty() || !fs::exists(folder / name)) continue;
    const nlohmann::json job = nlohmann::json::parse(read_file(folder / name)).at("job");
    return job.value("data_rules", nlohmann::json(1)) == 1 ? std::optional(job.get<Identity>())
                                                           : std::nullopt;
  }
  return std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;  // Another tool's file of that name.
}

}  // namespace

void keep_first_rules_inputs(ModelSource& source, Job& job, Purpose purpose) {
  if (source.architecture.decoder) return;
  const std::optional<Identity> trained = first_rules_job(source.folder);
  // Version 1 gave segment ids even where transformers passes none.
  if (source.architecture.token_types > 1 && !source.tokenizer.passes_type_ids()) {
    if (trained) {
      spdlog::warn(
          "{} was trained with segment ids, and gets them here. For transformers to pass them too, "
          "add token_type_ids to model_input_names in its tokenizer_config.json",
          source.folder.string());
    }
    source.tokenizer.set_passes_type_ids(trained || source.rules == DataRules::kVersion1);
  }
  // It guessed columns by position, so ordering them by name could swap the texts.
  if (trained && trained->keys.at("pair_columns").empty() && job.pairs.pair_columns.empty() &&
      purpose == Purpose::kInference) {
    spdlog::info(
        "Pairs are read as in release 0.1.0, which trained this model, unless pair_columns is set");
    job.data.rules = DataRules::kVersion1;
  }
}

}  // namespace lockstep
