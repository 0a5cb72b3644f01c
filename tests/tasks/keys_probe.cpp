// Prints docs/keys.md, with every registered task.

#include <fmt/format.h>

#include "lockstep/tasks/detail/registry.h"

int main() { fmt::print("{}", lockstep::key_reference(lockstep::registered_task_rules())); }
