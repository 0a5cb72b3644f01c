#include "fields.h"

#include <algorithm>
#include <array>

#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

using jinja::Value;

std::string_view usual_role(std::string_view role) {
  constexpr auto kRoles =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"human", "user"},
                                                                    {"gpt", "assistant"},
                                                                    {"chatgpt", "assistant"},
                                                                    {"bot", "assistant"},
                                                                    {"model", "assistant"},
                                                                    {"observation", "tool"}});
  const auto* found = std::ranges::find(kRoles, role, [](const auto& pair) { return pair.first; });
  return found != kRoles.end() ? found->second : role;
}

/// ShareGPT's `function_call` is the JSON of a name and arguments, or of a list of those.
Value tool_call_message(const Value& content) {
  const auto parsed = content.string() != nullptr ? Value::parse_json(*content.string()) : content;
  if (!parsed) throw InputError("a function_call is not JSON: {}", excerpt(*content.string()));
  Value::List calls;
  for (const Value& call : parsed->list() != nullptr ? *parsed->list() : Value::List{*parsed})
    calls.emplace_back(Value::Dict{{"type", Value(std::string("function"))}, {"function", call}});
  Value::Dict message = *chat_message("assistant", "").dict();
  message.emplace_back("tool_calls", std::move(calls));
  return Value(std::move(message));
}

Value usual_message(const Value& given) {
  const bool is_sharegpt = !has_field(given, "role");
  const std::string_view role_key = is_sharegpt ? "from" : "role";
  const std::string_view content_key = is_sharegpt ? "value" : "content";
  const Value* role = given.find(role_key);
  const Value* content = given.find(content_key);
  if (role == nullptr || role->string() == nullptr ||
      ((content == nullptr || content->is_none()) && !has_field(given, "tool_calls"))) {
    throw InputError("a message needs `role` and `content`, or `from` and `value`, unlike {}",
                     excerpt(given.to_json()));
  }
  if (*role->string() == "function_call" && content != nullptr) return tool_call_message(*content);
  // Tables give every message all the keys that any has, with null, which a server would not send.
  const auto is_filler = [&](const auto& entry) {
    return entry.second.is_none() && entry.first != content_key;
  };
  const std::string_view name = usual_role(*role->string());
  if (!is_sharegpt && name == *role->string() && std::ranges::none_of(*given.dict(), is_filler))
    return given;
  Value::Dict message = {{"role", Value(std::string(name))}};
  for (const auto& entry : *given.dict()) {
    if (entry.first != role_key && !is_filler(entry))
      message.emplace_back(entry.first == content_key ? "content" : entry.first, entry.second);
  }
  return Value(std::move(message));
}

/// Alpaca's `history` is a list of a question and its answer for each earlier turn.
void add_history(const Value& history, Value::List& messages) {
  if (!history.truthy()) return;
  for (const Value& turn : history.list() != nullptr ? *history.list() : Value::List{history}) {
    const Value::List* pair = turn.list();
    if (pair == nullptr || pair->size() != 2 || pair->front().string() == nullptr ||
        pair->back().string() == nullptr)
      throw InputError("history needs pairs of texts, unlike {}", excerpt(turn.to_json()));
    messages.push_back(chat_message("user", *pair->front().string()));
    messages.push_back(chat_message("assistant", *pair->back().string()));
  }
}

}  // namespace

bool is_json_of_chat(const std::string& text) {
  const std::optional<Value> value = text.starts_with('[') ? Value::parse_json(text) : std::nullopt;
  if (!value || value->list() == nullptr || value->list()->empty()) return false;
  return std::ranges::all_of(*value->list(), [](const Value& item) {
    return item.find("role") != nullptr ||
           (item.find("from") != nullptr && item.find("value") != nullptr);
  });
}

std::size_t Fields::index(std::string_view name) const {
  return std::ranges::find(*names_, name) - names_->begin();
}

bool Fields::has(std::string_view name) const {
  return index(name) < record_->cells.size() && !is_blank(record_->cells[index(name)]);
}

bool Fields::is_nested(std::string_view name) const { return record_->is_nested(index(name)); }

bool Fields::holds_messages(std::string_view name) const {
  return has(name) && (is_nested(name) || is_json_of_chat(cell(name)));
}

const std::string& Fields::text(std::string_view name) const {
  if (is_nested(name)) throw InputError("{} must be a text, not {}", name, excerpt(cell(name)));
  return cell(name);
}

Value Fields::json(std::string_view name) const {
  if (!has(name)) return {};
  if (std::optional<Value> value = Value::parse_json(cell(name))) return *std::move(value);
  throw InputError("{} must be a list or an object, or its JSON, not {}", name,
                   excerpt(cell(name)));
}

Value::List Fields::messages(std::string_view name, const char* role) const {
  if (!has(name)) return {};
  if (role != nullptr && !holds_messages(name)) return {chat_message(role, text(name))};
  const Value value = json(name);
  if (value.list() == nullptr) return {usual_message(value)};
  Value::List messages;
  std::ranges::transform(*value.list(), std::back_inserter(messages), usual_message);
  return messages;
}

EncodedExample Fields::without_context(EncodedExample plain) const {
  if (has("system") || json("history").truthy())
    plain.doubts.insert(
        "have a system text or a history, which needs `chat: true` and a chat template");
  return plain;
}

std::string Fields::instruction() const {
  if (!has("instruction")) return text("input");
  return has("input") ? text("instruction") + "\n" + text("input") : text("instruction");
}

Chat Fields::chat(const Value::List& messages) const {
  Chat chat;
  if (has("system") && (messages.empty() || role_of(messages.front()) != "system"))
    chat.messages.push_back(chat_message("system", text("system")));
  add_history(json("history"), chat.messages);
  chat.messages.insert(chat.messages.end(), messages.begin(), messages.end());

  if (const Value tools = json("tools"); tools.truthy()) {
    if (tools.list() == nullptr) throw InputError("tools must be a list");
    chat.tools = tools;
  }
  if (const Value kwargs = json("chat_template_kwargs"); kwargs.truthy()) {
    if (kwargs.dict() == nullptr) throw InputError("chat_template_kwargs must be an object");
    std::ranges::copy_if(*kwargs.dict(), std::back_inserter(chat.kwargs),
                         [](const auto& entry) { return !entry.second.is_none(); });
  }
  return chat;
}

}  // namespace lockstep::data
