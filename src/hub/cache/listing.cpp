#include "listing.h"

#include <climits>

#include "../client/hub_client.h"

#include "lockstep/base/detail/json_integer.h"

namespace lockstep {
namespace {

constexpr int kListingFormat = 1;

/// A name becomes a path in the cache, so it must not lead out of it.
bool stays_in_snapshot(const std::string& name) {
  const std::string parts = "/" + name + "/";
  return name.size() < PATH_MAX && name.find('\0') == std::string::npos &&
         parts.find("//") == std::string::npos && parts.find("/../") == std::string::npos;
}

bool is_valid_entry(const std::string& name, const nlohmann::json& entry) {
  constexpr std::uint64_t kLargestFile = std::uint64_t{1} << 40U;
  return stays_in_snapshot(name) && entry.contains("size") && entry["size"].is_number_unsigned() &&
         entry["size"].get<std::uint64_t>() < kLargestFile;
}

}  // namespace

std::optional<Listing> Listing::read(const fs::path& file) try {
  nlohmann::json stored = parse_answer(read_file(file));
  Listing listing;
  listing.files_ = std::move(stored.at("files"));
  if (stored.at("format_version") != kListingFormat || !listing.files_.is_object())
    return std::nullopt;
  for (const auto& [name, entry] : listing.files_.items()) {
    if (!is_valid_entry(name, entry)) return std::nullopt;
  }
  return listing;
} catch (const InputError&) {
  return std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void Listing::add_page(const std::string& json) try {
  const nlohmann::json page = parse_answer(json);
  for (const nlohmann::json& item : page.get_ref<const nlohmann::json::array_t&>()) {
    if (item.at("type") != "file") continue;
    const std::string name = item.at("path");
    nlohmann::json entry = {{"size", json_integer<std::uint64_t>(item.at("size"))},
                            {"blob_id", item.value("oid", "")}};
    if (item.contains("lfs") && item["lfs"].is_object()) {
      entry["lfs_sha256"] = item["lfs"].value("oid", "");
      entry["lfs_size"] = entry["size"];
    }
    if (item.contains("xetHash") && item["xetHash"].is_string())
      entry["xet_hash"] = item["xetHash"];
    if (!is_valid_entry(name, entry))
      throw HubError("its list of files has the invalid entry {:?}", name);
    files_[name] = std::move(entry);
  }
} catch (const nlohmann::json::exception&) {
  throw HubError("the answer is not a list of files; check HF_ENDPOINT and the proxy settings");
}

FileSizes Listing::sizes() const {
  FileSizes sizes;
  for (const auto& [name, entry] : files_.items()) sizes[name] = entry["size"];
  return sizes;
}

std::string Listing::to_json() const {
  return nlohmann::json{{"format_version", kListingFormat}, {"files", files_}}.dump();
}

}  // namespace lockstep
