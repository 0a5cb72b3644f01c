// Drives the hub layer for the Python tests:
//   hub_probe fetch NAME PARTS [REVISION [TOKEN [CACHE_DIR]]]
//                                           prints the folder, then the number of heartbeats
//   hub_probe floats FOLDER OUT             writes all tensors as fp32 safetensors
//   hub_probe copy FOLDER OUT               writes all tensors as they are stored

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <future>
#include <iostream>

#include "lockstep/base/detail/exit_code.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/hub/download.h"
#include "lockstep/hub/weights.h"

namespace lockstep {
namespace {

void fetch(const std::vector<std::string>& arguments) {
  const auto wants = [&](const char* part) {
    return arguments.at(2).find(part) != std::string::npos;
  };
  const ModelRequest request{.name = arguments.at(1),
                             .revision = arguments.size() > 3 ? arguments[3] : "main",
                             .config = wants("config"),
                             .tokenizer = wants("tokenizer"),
                             .weights = wants("weights"),
                             .token = arguments.size() > 4 ? arguments[4] : "",
                             .cache_dir = arguments.size() > 5 ? arguments[5] : ""};
  int beats = 0;
  std::cout << fetch_model(request, Environment::of_this_process(), [&] { ++beats; }).string();
  std::cout << '\n' << beats << '\n';
}

/// Reads two uneven parts at once, so that offsets and threads are exercised too.
template <class Element>
void write_tensor(File& out, const Weights& weights, const std::string& name, std::size_t count,
                  void (Weights::*read)(const std::string&, std::int64_t, std::span<Element>)
                      const) {
  std::vector<Element> values(count);
  const std::size_t split = count / 3;
  auto start = std::async(std::launch::async,
                          [&] { (weights.*read)(name, 0, std::span(values).first(split)); });
  (weights.*read)(name, static_cast<std::int64_t>(split), std::span(values).subspan(split));
  start.get();
  out.write(std::as_bytes(std::span(values)));
}

void rewrite(const Weights& weights, File out, bool as_floats) {
  std::vector<TensorInfo> tensors;
  for (auto [name, info] : weights.tensors()) {
    if (as_floats) info.dtype = Dtype::kF32;
    tensors.push_back(info);
  }
  out.write(safetensors_header(tensors));
  for (const TensorInfo& info : tensors) {
    if (as_floats) {
      write_tensor(out, weights, info.name, info.elements(), &Weights::read_floats);
    } else {
      write_tensor(out, weights, info.name, info.elements() * dtype_size(info.dtype),
                   &Weights::read_bytes);
    }
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  using namespace lockstep;
  spdlog::set_default_logger(spdlog::stderr_logger_st("hub"));
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.at(0) == "fetch") {
    fetch(arguments);
  } else {
    rewrite(Weights::open_folder(arguments.at(1)), File::create(arguments.at(2)),
            arguments[0] == "floats");
  }
  return kExitDone;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return lockstep::exit_code_of(error);
}
