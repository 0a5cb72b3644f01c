#include <lockstep/base/error.h>
#include <lockstep/hub/download.h>
#include <lockstep/hub/weights.h>

#include <nlohmann/json.hpp>

#include "support/folder.h"

namespace compat {
namespace {

TEST(Hub, ReadsSafetensorsFromALocalFolder) {
  const Folder folder;
  const std::string header = R"({"w":{"dtype":"BF16","shape":[1,3],"data_offsets":[0,6]}})";
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  // 1, -2 and 0.5.
  folder.write("model.safetensors", length + header + std::string("\x80\x3f\0\xc0\0\x3f", 6));
  const fs::path found = fetch_model({.name = folder.path(), .config = false, .tokenizer = false},
                                     Environment(), no_heartbeat);
  EXPECT_TRUE(fs::equivalent(found, folder.path()));

  const Weights weights = Weights::open_folder(found);
  const TensorInfo& info = weights.tensors().at("w");
  EXPECT_EQ(info.dtype, Dtype::kBF16);
  EXPECT_EQ(info.shape, (std::vector<std::int64_t>{1, 3}));
  std::vector<float> values(2);
  weights.read_floats("w", 1, values);
  EXPECT_EQ(values, (std::vector<float>{-2, 0.5}));
  EXPECT_THROW(Weights::open_safetensors(folder.write("cut", length + header)), InputError);
}

TEST(Hub, AHeaderLaysTheTensorsOutInOrder) {
  const std::vector<TensorInfo> tensors = {{"b", Dtype::kF32, {2, 2}}, {"a", Dtype::kU8, {3}}};
  const std::string header = safetensors_header(tensors);
  EXPECT_EQ(static_cast<unsigned char>(header[0]), header.size() - 8);
  EXPECT_EQ(nlohmann::json::parse(header.substr(8))["a"].dump(),
            R"({"data_offsets":[16,19],"dtype":"U8","shape":[3]})");
}

}  // namespace
}  // namespace compat
