#include "binding_options.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

/// Options and MCA parameters of Open MPI 4 and 5.
constexpr auto kBindingOptions = std::to_array<std::string_view>(
    {"bind-to", "bind-to-core", "bind-to-socket", "cpu-set", "cpu-list", "cpus-per-proc",
     "cpus-per-rank", "rankfile", "rf", "hwloc_base_binding_policy", "hwloc_base_cpu_list",
     "hwloc_base_cpu_set", "hwloc_default_binding_policy", "hwloc_default_cpu_list",
     "rmaps_base_cpus_per_rank", "rmaps_rank_file_path"});

constexpr auto kMappingOptions = std::to_array<std::string_view>(
    {"map-by", "rmaps_base_mapping_policy", "rmaps_default_mapping_policy"});

/// These bind what they start.
constexpr auto kBindingPrograms =
    std::to_array<std::string_view>({"taskset", "numactl", "hwloc-bind"});

/// Mapping by node or slot only says where ranks go. These say which cores they get.
bool mapping_binds(std::string_view given) {
  const std::string policy = ascii_lower(given);
  return std::ranges::any_of(
      std::array{"pe=", "pe-list=", "rankfile", "socket", "package", "numa", "cache"},
      [&](const char* word) { return policy.find(word) != std::string::npos; });
}

bool setting_binds(std::string_view name, const std::string& value) {
  return std::ranges::count(kBindingOptions, name) > 0 ||
         (std::ranges::count(kMappingOptions, name) > 0 && mapping_binds(value));
}

bool arguments_bind(const std::vector<std::string>& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    // Only options and MCA parameters have names. Another word may be a path of the job's.
    if (!argument.starts_with('-') && !(i > 0 && arguments[i - 1].ends_with("mca"))) {
      const std::string program = std::filesystem::path(argument).filename();
      if (std::ranges::count(kBindingPrograms, program) > 0) return true;
      continue;
    }
    const std::size_t equals = argument.find('=');
    std::string name = argument.substr(0, equals);
    name.erase(0, name.find_first_not_of('-'));
    const std::string next = i + 1 < arguments.size() ? arguments[i + 1] : "";
    if (setting_binds(name, equals == std::string::npos ? next : argument.substr(equals + 1))) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool asks_for_binding(const std::vector<std::string>& mpirun_arguments,
                      const Environment& environment) {
  const auto set_in_environment = [&](std::string_view name) {
    return std::ranges::any_of(std::array{"OMPI_MCA_", "PRTE_MCA_"}, [&](const char* prefix) {
      const auto value = environment.get(prefix + std::string(name));
      return value && setting_binds(name, *value);
    });
  };
  return arguments_bind(mpirun_arguments) ||
         std::ranges::any_of(kBindingOptions, set_in_environment) ||
         std::ranges::any_of(kMappingOptions, set_in_environment);
}

}  // namespace lockstep
