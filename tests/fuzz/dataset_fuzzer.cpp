// Finds a data set's splits. The preamble is its card, the file `page` is the Hub's list of its
// files, and the folder is also read as a data folder.

#include <ranges>
#include <stdexcept>

#include "data/io/data_folder.h"
#include "data/published/config_splits.h"
#include "fuzz_input.h"
#include "hub/cache/listing.h"

namespace lockstep::testing {
namespace {

void find_splits(const FuzzInput& input) {
  if (input.files.empty()) return;
  const fs::path& first = input.files.front();
  if (first.filename() != "page") {
    data::Notes warnings;
    data::files_in_folder(first.parent_path(), "train", warnings);
    if (const auto cached = Listing::read(first)) static_cast<void>(cached->sizes());
    return;
  }
  Listing listing;
  listing.add_page(read_file(first));
  const FileSizes sizes = listing.sizes();
  const auto stored = Listing::read(input.folder.write("stored", listing.to_json()));
  if (!stored || stored->sizes() != sizes) throw std::logic_error("the cached listing differs");
  const std::vector<std::string> paths(std::views::keys(sizes).begin(),
                                       std::views::keys(sizes).end());
  const data::DatasetConfig config = data::choose_config(std::string(input.preamble), "", "");
  for (const auto& [split, files] : data::splits_of_config(config, paths))
    data::require_all_shards(files);
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::find_splits);
}
