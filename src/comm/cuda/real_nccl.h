#pragma once

#include <memory>

#include "lockstep/comm/nccl_api.h"

namespace lockstep {

std::unique_ptr<NcclApi> make_real_nccl();

}  // namespace lockstep
