#include "turn_ends.h"

#include <algorithm>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using Markers = std::vector<std::string>;

constexpr const char* kProbeQuestion = "ProbeQuestion";
constexpr const char* kProbeAnswer = "ProbeAnswer";
constexpr const char* kProbeCall = R"({"role": "assistant", "content": "", "tool_calls": [{
    "id": "probe0001", "type": "function",
    "function": {"name": "probe", "arguments": {"x": "ProbeAnswer"}}}]})";
constexpr const char* kProbeResult =
    R"({"role": "tool", "name": "probe", "tool_call_id": "probe0001", "content": "ProbeResult"})";
constexpr const char* kProbeTools = R"([{"type": "function", "function": {
    "name": "probe", "description": "", "parameters": {
    "type": "object", "properties": {"x": {"type": "string", "description": ""}},
    "required": ["x"]}}}])";

/// The added tokens in a text, and what looks like one: a base model's tokenizer may lack them.
Markers markers_in(std::string_view text, const Tokenizer& tokenizer) {
  const std::vector<AddedTokenInfo> tokens = tokenizer.added_tokens_in(text);
  Markers markers;
  while (!text.empty()) {
    std::size_t size = 0;
    for (const AddedTokenInfo& token : tokens) {
      const bool is_space = token.content.find_first_not_of(" \t\n") == std::string_view::npos;
      if (!is_space && text.starts_with(token.content)) size = std::max(size, token.content.size());
    }
    if (const std::size_t end = text.find_first_of("<> \n", 1);
        size == 0 && text[0] == '<' && end != std::string_view::npos && text[end] == '>')
      size = end + 1;
    if (size > 0) markers.emplace_back(text.substr(0, size));
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return markers;
}

class TurnProbe {
 public:
  TurnProbe(const ChatTemplate& chat_template, const Tokenizer& tokenizer)
      : template_(&chat_template), tokenizer_(&tokenizer) {}

  /// The markers from the end of that text to the next probe text. None if the template refuses the
  /// chat or leaves the text out.
  [[nodiscard]] Markers after(const Chat& chat, std::string_view probe) const try {
    const std::string text = template_->render(chat, /*add_generation_prompt=*/false);
    const std::size_t at = text.rfind(probe);
    if (at == std::string::npos) return {};
    const std::string_view rest = std::string_view(text).substr(at + probe.size());
    return markers_in(rest.substr(0, rest.find("Probe")), *tokenizer_);
  } catch (const InputError&) {
    return {};
  }

 private:
  const ChatTemplate* template_;
  const Tokenizer* tokenizer_;
};

/// `last` follows an answer that ends the chat, `inner` one that the user replies to.
std::string choose_answer_end(const Markers& last, const Markers& inner, const Markers& after_user,
                              std::span<const std::string> stop_tokens) {
  // Phi-3, for one, adds an EOS to the whole chat.
  std::span always(last.begin(), std::ranges::mismatch(last, inner).in1);
  if (const auto stop = std::ranges::find_first_of(always, stop_tokens); stop != always.end())
    return *stop;
  // Some templates go on to open the next turn, with the markers that follow the user's end.
  const std::span openers = std::span(after_user).subspan(after_user.empty() ? 0 : 1);
  while (always.size() > 1 && std::ranges::count(openers, always.back()) > 0)
    always = always.first(always.size() - 1);
  if (!always.empty() && !after_user.empty() && always.back() == after_user.front())
    return always.back();
  if (const auto stop = std::ranges::find_first_of(last, stop_tokens); stop != last.end())
    return *stop;
  return always.empty() ? last.back() : always.back();
}

std::string find_tool_call_end(const TurnProbe& probe, const TurnEnds& ends) {
  const auto parse = [](const char* json) { return jinja::Value::parse_json(json).value(); };
  Chat chat{{chat_message("user", kProbeQuestion), parse(kProbeCall)}, parse(kProbeTools)};
  const Markers last = probe.after(chat, kProbeAnswer);
  if (!ends.start_next_turn)
    return last.empty() || std::ranges::count(last, ends.answer) > 0 ? ends.answer : last.back();
  chat.messages.push_back(parse(kProbeResult));
  const Markers inner = probe.after(chat, kProbeAnswer);
  return inner.size() > last.size() ? inner[last.size()] : ends.answer;
}

}  // namespace

TurnEnds find_turn_ends(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                        std::span<const std::string> stop_tokens) {
  const TurnProbe probe(chat_template, tokenizer);
  const Chat chat{{chat_message("user", kProbeQuestion), chat_message("assistant", kProbeAnswer),
                   chat_message("user", "ProbeReply")}};
  const Markers last = probe.after(chat.first(2), kProbeAnswer);
  const Markers inner = probe.after(chat, kProbeAnswer);
  TurnEnds ends;
  if (!last.empty()) {
    const Markers after_user = probe.after(chat.first(2), kProbeQuestion);
    ends.answer = choose_answer_end(last, inner, after_user, stop_tokens);
  } else if (!inner.empty()) {
    ends = {.answer = inner.front(), .start_next_turn = true};
  } else if (const auto eos = tokenizer.token(TokenRole::kEos)) {
    return {tokenizer.spelling(*eos), tokenizer.spelling(*eos)};
  } else {
    throw InputError("the chat template ends a turn with no token; set eos_token");
  }
  ends.tool_call = find_tool_call_end(probe, ends);
  return ends;
}

}  // namespace lockstep
