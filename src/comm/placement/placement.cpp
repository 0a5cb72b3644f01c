#include <nlohmann/json.hpp>

#include "lockstep/comm/device_choice.h"
#include "lockstep/comm/world.h"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, index, uuid, name, memory_bytes, compute_capability)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Inventory, gpus, obstacle, driver_version)

namespace {

/// Send only the variables that `choose_devices` reads: the others may hold secrets.
nlohmann::json relevant_variables(const Environment& environment) {
  auto variables = nlohmann::json::object();
  for (const char* name :
       {"CUDA_VISIBLE_DEVICES", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto value = environment.get(name)) variables[name] = *value;
  }
  return variables;
}

}  // namespace

Placement place_ranks(World& world, const HardwareSettings& settings, const Inventory& inventory,
                      const Environment& environment) {
  const nlohmann::json mine = {{"node", world.node_ranks().front()},
                               {"inventory", inventory},
                               {"variables", relevant_variables(environment)}};
  const auto texts =
      world.all_gather(mine.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::vector<RankSite> ranks;
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto site = nlohmann::json::parse(texts[rank]);
    ranks.push_back(
        {.host = world.host(rank),
         .node = site.at("node").get<int>(),
         .inventory = site.at("inventory").get<Inventory>(),
         .environment = Environment(site.at("variables").get<Environment::Variables>())});
  }
  return choose_devices(settings, ranks);
}

}  // namespace lockstep
