#pragma once

#include <ctime>
#include <span>

#include "lockstep/text/detail/jinja.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

/// The arguments of transformers' `apply_chat_template`.
struct Chat {
  /// Dicts, each with a `role` that is a string.
  jinja::Value::List messages;
  jinja::Value tools;
  jinja::Value::Dict kwargs;

  /// Its first messages.
  [[nodiscard]] Chat first(std::size_t count) const;
};

jinja::Value chat_message(std::string role, std::string content);
const std::string& role_of(const jinja::Value& message);
/// Whether the message has that key, and it is not empty.
bool has_field(const jinja::Value& message, std::string_view key);

/// The tokens at which a server stops generating, as text.
struct TurnEnds {
  std::string answer, tool_call;
  /// The template writes them only as the start of the next turn, as GLM's does.
  bool start_next_turn = false;
};

/// A tokenizer's chat templates, with all that they may read besides the chat.
class ChatTemplate {
 public:
  /// The tokenizer must have a template, which `name` stands for in errors. `stop_tokens` are the
  /// model's, and the first choice for ending a turn. Throws InputError.
  ChatTemplate(const Tokenizer& tokenizer, const std::string& name,
               const jinja::Value::Dict& kwargs, std::span<const std::string> stop_tokens);

  /// Safe to call from many threads. Throws InputError.
  [[nodiscard]] std::string render(const Chat& chat, bool add_generation_prompt) const;

  [[nodiscard]] const TurnEnds& ends() const { return ends_; }

  /// As in 2026-03-01, and today at first. Empty if the template prints no date.
  [[nodiscard]] std::string date() const;
  void set_date(const std::string& date);

  /// Of everything that `render` and `ends` depend on.
  [[nodiscard]] std::string fingerprint() const;

 private:
  std::optional<jinja::Template> plain_, with_tools_;
  std::string sources_hash_;
  jinja::Value::Dict variables_;
  std::tm now_{};
  TurnEnds ends_;
};

/// By name, from a folder, a Jinja file, or a JSON file with the key `chat_template`.
std::map<std::string, std::string> read_chat_templates(const std::filesystem::path& place);

}  // namespace lockstep
