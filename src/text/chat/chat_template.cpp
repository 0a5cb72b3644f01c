#include "lockstep/text/detail/chat_template.h"

#include <fmt/chrono.h>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "turn_ends.h"

namespace lockstep {

using jinja::Value;

Chat Chat::first(std::size_t count) const {
  const std::span kept = std::span(messages).first(count);
  return {{kept.begin(), kept.end()}, tools, kwargs};
}

Value chat_message(std::string role, std::string content) {
  return Value(
      Value::Dict{{"role", Value(std::move(role))}, {"content", Value(std::move(content))}});
}

const std::string& role_of(const Value& message) { return *message.find("role")->string(); }

bool has_field(const Value& message, std::string_view key) {
  const Value* value = message.find(key);
  return value != nullptr && value->truthy();
}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, const std::string& name,
                           const Value::Dict& kwargs, std::span<const std::string> stop_tokens) {
  Hasher hasher;
  for (const auto& [key, source] : tokenizer.chat_templates()) {
    if (key == "default") plain_.emplace(source, name);
    if (key == "tool_use") with_tools_.emplace(source, name + " (tool_use)");
    hasher.add_field(key).add_field(source);
  }
  sources_hash_ = hasher.hex();
  if (!plain_) {
    throw InputError("{}: none of its templates is named default; set chat_template to one's file",
                     name);
  }
  variables_.emplace_back("documents", Value());
  for (const auto& [key, token] : tokenizer.named_tokens()) variables_.emplace_back(key, token);
  variables_.insert(variables_.end(), kwargs.begin(), kwargs.end());

  const std::time_t time = std::time(nullptr);
  localtime_r(&time, &now_);
  set_date(fmt::format("{:%F}", now_));
  ends_ = find_turn_ends(*this, tokenizer, stop_tokens);
}

std::string ChatTemplate::render(const Chat& chat, bool add_generation_prompt) const {
  Value::Dict variables;
  variables.reserve(variables_.size() + chat.kwargs.size() + 3);
  variables.emplace_back("tools", Value());
  variables.insert(variables.end(), variables_.begin(), variables_.end());
  variables.insert(variables.end(), chat.kwargs.begin(), chat.kwargs.end());
  if (!chat.tools.is_none()) variables.emplace_back("tools", chat.tools);
  variables.emplace_back("messages", chat.messages);
  variables.emplace_back("add_generation_prompt", add_generation_prompt);
  return (with_tools_ && !chat.tools.is_none() ? *with_tools_ : *plain_).render(variables, now_);
}

std::string ChatTemplate::date() const {
  const bool used = plain_->uses_date() || (with_tools_ && with_tools_->uses_date());
  return used ? fmt::format("{:%F}", now_) : "";
}

void ChatTemplate::set_date(const std::string& date) {
  now_ = {};
  if (strptime(date.c_str(), "%F", &now_) == nullptr) throw InputError("{:?} is no date", date);
}

std::string ChatTemplate::fingerprint() const {
  return fmt::format("{} {} {:?} {:?} {} {}", sources_hash_, Value(variables_).to_json(),
                     ends_.answer, ends_.tool_call, ends_.start_next_turn, date());
}

}  // namespace lockstep
