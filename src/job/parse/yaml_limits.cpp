#include "yaml_limits.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>
#include <vector>

#include "job_text.h"

namespace lockstep {
namespace {

constexpr std::size_t kMaxValues = 50'000;
constexpr std::size_t kMaxDepth = 32;

/// Aborts a parse when the document would take too much time or memory to load.
class Limits final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    // After a stray `,`, yaml-cpp starts one empty document after another.
    if (mark.pos == document_start_) throw YAML::ParserException(mark, "a stray character");
    document_start_ = mark.pos;
    anchored_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(mark, anchor, {1, 0}); }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(mark, YAML::NullAnchor, anchored_.try_emplace(anchor, Size{1, 0}).first->second);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    add(mark, anchor, {1, value.size()});
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  /// With every alias expanded.
  struct Size {
    std::size_t values = 0;
    std::size_t bytes = 0;
  };

  void add(const YAML::Mark& mark, YAML::anchor_t anchor, Size size) {
    if (anchor != YAML::NullAnchor) anchored_[anchor] = size;
    total_ = {total_.values + size.values, total_.bytes + size.bytes};
    if (total_.values > kMaxValues || total_.bytes > kMaxJobBytes) {
      throw LimitError(mark,
                       fmt::format("the job is too long: with its aliases expanded, it passes "
                                   "the limit of {} values or {} MiB",
                                   kMaxValues, kMaxJobBytes >> 20U));
    }
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == kMaxDepth) {
      throw LimitError(mark,
                       fmt::format("this is nested deeper than the limit of {} levels", kMaxDepth));
    }
    open_.emplace_back(anchor, total_);
    add(mark, YAML::NullAnchor, {1, 0});
  }

  void close() {
    const auto [anchor, before] = open_.back();
    open_.pop_back();
    anchored_[anchor] = {total_.values - before.values, total_.bytes - before.bytes};
  }

  Size total_;
  std::map<YAML::anchor_t, Size> anchored_;
  std::vector<std::pair<YAML::anchor_t, Size>> open_;
  int document_start_ = -1;
};

}  // namespace

void check_yaml(const std::string& text) {
  // yaml-cpp buffers everything after a bracket before it emits any event, so count first.
  const auto starts_value = [](char c) { return c == '[' || c == '{' || c == ','; };
  if (std::cmp_greater(std::ranges::count_if(text, starts_value), kMaxValues)) {
    throw LimitError(YAML::Mark(), fmt::format("the job has more than the limit of {} brackets and "
                                               "commas",
                                               kMaxValues));
  }
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (Limits limits; parser.HandleNextDocument(limits);) {
  }
}

}  // namespace lockstep
