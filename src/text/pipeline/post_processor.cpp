#include "post_processor.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"

namespace lockstep::text {
namespace {

using Kind = TemplateItem::Kind;

constexpr TemplateItem kSequenceA{.kind = Kind::kSequenceA};
constexpr TemplateItem kSequenceB{.kind = Kind::kSequenceB};

TemplateItem with_type_id_1(TemplateItem item) {
  item.second_type = true;
  return item;
}

/// Reads `["[SEP]", 102]`.
TemplateItem read_named_id(const Spec& spec) {
  const std::vector<Spec> parts = spec.items();
  if (parts.size() != 2) spec.fail("expected a token and its id");
  return {.id = parts[1].index()};
}

void append_item(Template& items, const Spec& spec, const Spec& special_tokens) {
  const bool is_text = spec.has("Sequence");
  const Spec item = spec[is_text ? "Sequence" : "SpecialToken"];
  if (item["type_id"].index() > 1) item["type_id"].refuse();
  const bool second_type = item["type_id"].index() == 1;
  const std::string name = item["id"].text();
  if (is_text) {
    items.push_back(
        {.kind = name == "A" ? Kind::kSequenceA : Kind::kSequenceB, .second_type = second_type});
    return;
  }
  if (!special_tokens.has(name)) special_tokens.fail(name + " is missing");
  for (const Spec& id : special_tokens[name]["ids"].items()) {
    items.push_back({.id = id.index(), .second_type = second_type});
  }
}

Template read_template(const Spec& spec, const Spec& special_tokens, int second_texts) {
  Template items;
  for (const Spec& item : spec.items()) append_item(items, item, special_tokens);
  if (std::ranges::count(items, Kind::kSequenceA, &TemplateItem::kind) != 1 ||
      std::ranges::count(items, Kind::kSequenceB, &TemplateItem::kind) != second_texts) {
    spec.fail("the template must contain each input sequence exactly once");
  }
  if (!std::ranges::is_sorted(items, {}, &TemplateItem::second_type)) {
    spec.fail("type id 0 after type id 1 is not supported");
  }
  return items;
}

PostProcessor read_sequence(const Spec& spec) {
  std::vector<Spec> steps = spec.steps("processors");
  std::erase_if(steps, [](const Spec& step) { return step["type"].text() == "ByteLevel"; });
  if (steps.size() > 1)
    spec["processors"].fail("more than one post-processor besides ByteLevel is not supported");
  return read_post_processor(steps.empty() ? Spec() : steps.front());
}

/// The shorter text is kept whole if it fits in half the budget; the longer one gets the remainder.
void truncate_longest_first(std::span<const TokenId>& first, std::span<const TokenId>& second,
                            std::size_t budget) {
  auto& shorter = first.size() <= second.size() ? first : second;
  auto& longer = first.size() <= second.size() ? second : first;
  shorter = shorter.first(std::min(shorter.size(), budget / 2));
  longer = longer.first(budget - shorter.size());
}

}  // namespace

PostProcessor read_post_processor(const Spec& spec) {
  // ByteLevel only moves offsets.
  if (spec.is_null() || spec["type"].text() == "ByteLevel") {
    return {.single = {kSequenceA}, .pair = {kSequenceA, with_type_id_1(kSequenceB)}};
  }
  const std::string type = spec["type"].text();
  if (type == "Sequence") return read_sequence(spec);
  if (type == "TemplateProcessing") {
    return {.single = read_template(spec["single"], spec["special_tokens"], 0),
            .pair = read_template(spec["pair"], spec["special_tokens"], 1)};
  }
  if (type != "BertProcessing" && type != "RobertaProcessing") spec["type"].refuse();
  const TemplateItem cls = read_named_id(spec["cls"]);
  const TemplateItem sep = read_named_id(spec["sep"]);
  return {
      .single = {cls, kSequenceA, sep},
      .pair = type == "BertProcessing"
                  ? Template{cls, kSequenceA, sep, with_type_id_1(kSequenceB), with_type_id_1(sep)}
                  : Template{cls, kSequenceA, sep, sep, kSequenceB, sep}};
}

Spec write_post_processor(const PostProcessor& processor,
                          const std::function<std::string(TokenId)>& text_of) {
  using Json = nlohmann::json;
  Json result = {{"type", "TemplateProcessing"}, {"special_tokens", Json::object()}};
  const auto write_item = [&](const TemplateItem& item) -> Json {
    const int type = item.second_type ? 1 : 0;
    if (item.kind != Kind::kToken) {
      return {{"Sequence", {{"id", item.kind == Kind::kSequenceA ? "A" : "B"}, {"type_id", type}}}};
    }
    const std::string text = text_of(item.id);
    result["special_tokens"][text] = {
        {"id", text}, {"ids", Json::array({item.id})}, {"tokens", Json::array({text})}};
    return {{"SpecialToken", {{"id", text}, {"type_id", type}}}};
  };
  for (const TemplateItem& item : processor.single) result["single"].push_back(write_item(item));
  for (const TemplateItem& item : processor.pair) result["pair"].push_back(write_item(item));
  return Spec::built_in(std::move(result));
}

PairEncoding post_process(const Template& items, std::span<const TokenId> first,
                          std::span<const TokenId> second, std::optional<std::int64_t> max_length) {
  const auto fixed = std::ranges::count(items, Kind::kToken, &TemplateItem::kind);
  if (max_length && *max_length < fixed) {
    throw InputError("max_length {} is less than the {} special tokens that are added; raise it",
                     *max_length, fixed);
  }
  PairEncoding result;
  result.cut = max_length && fixed + std::ssize(first) + std::ssize(second) > *max_length;
  if (result.cut) truncate_longest_first(first, second, *max_length - fixed);
  result.ids.reserve(fixed + first.size() + second.size());
  for (const TemplateItem& item : items) {
    std::span<const TokenId> ids(&item.id, 1);
    if (item.kind != Kind::kToken) ids = item.kind == Kind::kSequenceA ? first : second;
    result.ids.insert(result.ids.end(), ids.begin(), ids.end());
    if (!item.second_type) result.second_type_start = static_cast<std::int32_t>(result.ids.size());
  }
  return result;
}

}  // namespace lockstep::text
