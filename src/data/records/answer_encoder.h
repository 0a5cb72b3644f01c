#pragma once

#include "fields.h"

namespace lockstep::data {

/// What the layouts of chats, answers and preferences take from the job.
struct AnswerSettings {
  TextSettings text;
  bool force_bos = false;
  bool assistant_only_loss = true;
};

/// Encodes answers to prompts, truncated to `max_length`.
class AnswerEncoder {
 public:
  AnswerEncoder(const AnswerSettings& settings, const EncoderContext& context);

  [[nodiscard]] bool has_template() const { return context_.chat_template != nullptr; }
  [[nodiscard]] std::int64_t max_length() const { return max_length_; }
  [[nodiscard]] std::int64_t vocabulary() const { return context_.tokenizer->size(); }
  [[nodiscard]] std::string fingerprint() const;

  /// Without the template.
  [[nodiscard]] EncodedExample plain(std::string prompt, std::string response) const;
  /// Trains the last `trained` messages.
  [[nodiscard]] EncodedExample chat(const Chat& chat, std::size_t trained) const;
  /// Keeps the start of each sequence, and drops one that is left with no target.
  void truncate(EncodedExample& example) const;

 private:
  EncoderContext context_;
  std::int64_t max_length_;
  bool assistant_only_loss_;
  /// Unset with a template.
  Encoder plain_;
};

using EncodeFields = std::function<EncodedExample(const Fields&, const AnswerEncoder&)>;

/// A layout whose cells may be nested. `Fields` knows its columns by `roles`, and the optional ones
/// by their names.
Layout answer_layout(Layout layout, Names roles, const AnswerSettings& settings,
                     EncodeFields encode);

}  // namespace lockstep::data
