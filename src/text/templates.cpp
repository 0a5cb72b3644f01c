#include "templates.h"

#include <algorithm>

#include "lockstep/base/error.h"

namespace lockstep::text {
namespace {

using Kind = TemplateItem::Kind;

constexpr TemplateItem kFirst{.kind = Kind::kFirst};
constexpr TemplateItem kSecond{.kind = Kind::kSecond};

TemplateItem of_second_type(TemplateItem item) {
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
        {.kind = name == "A" ? Kind::kFirst : Kind::kSecond, .second_type = second_type});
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
  if (std::ranges::count(items, Kind::kFirst, &TemplateItem::kind) != 1 ||
      std::ranges::count(items, Kind::kSecond, &TemplateItem::kind) != second_texts) {
    spec.fail("each text must appear once");
  }
  if (!std::ranges::is_sorted(items, {}, &TemplateItem::second_type)) {
    spec.fail("type id 0 after type id 1 is not supported");
  }
  return items;
}

Templates read_sequence(const Spec& spec) {
  std::vector<Spec> steps = spec["processors"].items();
  std::erase_if(steps, [](const Spec& step) { return step["type"].text() == "ByteLevel"; });
  if (steps.size() > 1) spec["processors"].fail("more than one template is not supported");
  return read_templates(steps.empty() ? Spec() : steps.front());
}

/// The shorter text stays whole if it fits half the budget; an odd token goes to the longer.
void cut_longest_first(std::span<const TokenId>& first, std::span<const TokenId>& second,
                       std::size_t budget) {
  auto& shorter = first.size() <= second.size() ? first : second;
  auto& longer = first.size() <= second.size() ? second : first;
  shorter = shorter.first(std::min(shorter.size(), budget / 2));
  longer = longer.first(budget - shorter.size());
}

}  // namespace

Templates read_templates(const Spec& spec) {
  // ByteLevel only moves offsets.
  if (spec.is_null() || spec["type"].text() == "ByteLevel") {
    return {.single = {kFirst}, .pair = {kFirst, of_second_type(kSecond)}};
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
  return {.single = {cls, kFirst, sep},
          .pair = type == "BertProcessing"
                      ? Template{cls, kFirst, sep, of_second_type(kSecond), of_second_type(sep)}
                      : Template{cls, kFirst, sep, sep, kSecond, sep}};
}

PairEncoding fill_template(const Template& items, std::span<const TokenId> first,
                           std::span<const TokenId> second,
                           std::optional<std::int64_t> max_length) {
  const auto fixed = std::ranges::count(items, Kind::kToken, &TemplateItem::kind);
  if (max_length && *max_length < fixed) {
    throw InputError("max_length {} is less than the {} special tokens of a pair; raise it",
                     *max_length, fixed);
  }
  PairEncoding result;
  result.cut = max_length && fixed + std::ssize(first) + std::ssize(second) > *max_length;
  if (result.cut) cut_longest_first(first, second, *max_length - fixed);
  result.ids.reserve(fixed + first.size() + second.size());
  for (const TemplateItem& item : items) {
    std::span<const TokenId> ids(&item.id, 1);
    if (item.kind != Kind::kToken) ids = item.kind == Kind::kFirst ? first : second;
    result.ids.insert(result.ids.end(), ids.begin(), ids.end());
    if (!item.second_type) result.second_type_start = static_cast<std::int32_t>(result.ids.size());
  }
  return result;
}

}  // namespace lockstep::text
