#pragma once

#include "activation_math.h"
#include "lockstep/ops/activation.h"

namespace lockstep {

constexpr arithmetic::Function function_of(Activation kind) {
  return static_cast<arithmetic::Function>(kind);
}

static_assert(function_of(Activation::kGelu) == arithmetic::Function::kGelu &&
              function_of(Activation::kGeluTanh) == arithmetic::Function::kGeluTanh &&
              function_of(Activation::kRelu) == arithmetic::Function::kRelu &&
              function_of(Activation::kSilu) == arithmetic::Function::kSilu &&
              function_of(Activation::kTanh) == arithmetic::Function::kTanh);

}  // namespace lockstep
