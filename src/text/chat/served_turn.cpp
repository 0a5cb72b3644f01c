#include "served_turn.h"

#include <fmt/format.h>

#include <algorithm>

#include "../unicode/unicode.h"

namespace lockstep {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

std::string_view trim_both(std::string_view text) {
  return text::trim_left(text::trim_right(text));
}

/// The size of the common prefix, short of a character or a `<marker>` that it would split.
std::size_t shared_size(std::string_view one, std::string_view other) {
  auto size = static_cast<std::size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
  if (size == one.size()) return size;
  size = text::character_start(one, size);
  const std::size_t bracket = one.substr(0, size).find_last_of("<> \n");
  return bracket != kNowhere && one[bracket] == '<' ? bracket : size;
}

/// Where the answered chat's history ends, for a template that writes it otherwise than in the
/// prompt. Mistral's, for one, moves the system message.
std::size_t end_of_history(const ChatTemplate& chat_template, Chat chat, std::string_view history,
                           std::string_view answered) {
  constexpr std::size_t kAnchorBytes = 24;
  constexpr std::string_view kStandIn = "ProbeAnswer";
  chat.messages.back() = chat_message("assistant", std::string(kStandIn));
  const std::string other = chat_template.render(chat, /*add_generation_prompt=*/false);
  const std::size_t latest =
      shared_size(std::string_view(other).substr(0, other.rfind(kStandIn)), answered);
  for (std::size_t size = std::min(kAnchorBytes, history.size()); size >= 3; size /= 2) {
    const std::size_t at = answered.substr(0, latest).rfind(history.substr(history.size() - size));
    if (at != kNowhere) return at + size;
  }
  return latest;
}

/// Whether the template has written all of a text. It may lay out a think block anew.
bool is_written(const jinja::Value* value, std::string_view answer) {
  if (value == nullptr || value->string() == nullptr) return true;
  std::string_view rest = *value->string();
  for (const std::string_view tag : {"<think>", "</think>"}) {
    const std::size_t at = rest.find(tag);
    if (at == kNowhere) continue;
    if (answer.find(trim_both(rest.substr(0, at))) == kNowhere) return false;
    rest.remove_prefix(at + tag.size());
  }
  return answer.find(trim_both(rest)) != kNowhere;
}

std::string_view part_left_out(const jinja::Value& message, std::string_view answer) {
  for (const char* key : {"content", "reasoning_content", "thinking"}) {
    if (!is_written(message.find(key), answer)) return key;
  }
  const jinja::Value* calls = message.find("tool_calls");
  if (calls == nullptr || calls->list() == nullptr) return {};
  const bool all = std::ranges::all_of(*calls->list(), [&](const jinja::Value& call) {
    const jinja::Value* function = call.find("function");
    return is_written((function != nullptr ? *function : call).find("name"), answer);
  });
  return all ? "" : "tool_calls";
}

/// Whether it ends with a closing tag, such as that of an empty think block. Any answer can follow.
bool ends_closed(std::string_view text) {
  const std::string_view tag = text.substr(std::min(text.rfind('<'), text.size()));
  return tag.starts_with("</") || (tag.ends_with("|>") && !tag.starts_with("<|"));
}

/// Cuts the text after its end-of-turn token, or adds that.
std::string with_end(std::string_view answer, const TurnEnds& ends, bool calls_tool) {
  const std::string& own = calls_tool ? ends.tool_call : ends.answer;
  if (ends.start_next_turn) return std::string(answer) + own;
  for (const std::string* end : {&own, &ends.answer, &ends.tool_call}) {
    if (const std::size_t at = answer.rfind(*end); at != kNowhere)
      return std::string(answer.substr(0, at + end->size()));
  }
  return std::string(text::trim_right(answer)) + own;
}

}  // namespace

ServedTurn serve_turn(const ChatTemplate& chat_template, const Chat& chat, std::string prompt) {
  const jinja::Value& message = chat.messages.back();
  const std::string answered = chat_template.render(chat, /*add_generation_prompt=*/false);
  std::string_view answer = answered;
  // The end of the generation prompt, where the template does not write it before this answer.
  std::string_view unmatched;
  if (answer.starts_with(prompt)) {
    answer.remove_prefix(prompt.size());
  } else {
    const std::string before = chat_template.render(chat.first(chat.messages.size() - 1), false);
    const std::string_view history =
        std::string_view(prompt).substr(0, shared_size(prompt, before));
    answer.remove_prefix(answer.starts_with(history)
                             ? history.size()
                             : end_of_history(chat_template, chat, history, answer));
    unmatched = std::string_view(prompt).substr(history.size());
    const std::size_t matched = shared_size(unmatched, answer);
    unmatched.remove_prefix(matched);
    answer.remove_prefix(matched);
  }
  // DeepSeek-R1's prompt opens a think block, which its template drops from a finished answer.
  const jinja::Value* content = message.find("content");
  const bool calls_tool = has_field(message, "tool_calls");
  if (const std::string_view opening = trim_both(unmatched);
      !opening.empty() && !calls_tool && content != nullptr && content->string() != nullptr &&
      content->string()->starts_with(opening)) {
    const std::string_view own = *content->string();
    answer = own.substr(std::max(opening.size(), shared_size(text::trim_left(unmatched), own)));
    unmatched = {};
  }

  ServedTurn turn{.answer = with_end(answer, chat_template.ends(), calls_tool)};
  if (const std::string_view key = part_left_out(message, turn.answer); !key.empty()) {
    turn.doubt = fmt::format(
        "have an assistant's {} that the chat template leaves out or rewrites; only what it "
        "writes is trained",
        key);
  } else if (const std::string_view rest = trim_both(unmatched);
             !rest.empty() && !ends_closed(rest)) {
    constexpr std::size_t kMostShown = 60;
    const std::size_t hidden = unmatched.size() - std::min(unmatched.size(), kMostShown);
    turn.doubt = fmt::format(
        "have an answer that does not follow from the template's generation prompt, which ends "
        "with {:?}; it is trained after that prompt all the same. chat_template_kwargs may turn "
        "thinking on or off to match the answers",
        unmatched.substr(text::character_start(unmatched, hidden)));
  }
  turn.prompt = std::move(prompt);
  return turn;
}

}  // namespace lockstep
