#include "answer_encoder.h"

#include "../io/input_error.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/text/detail/chat_encoding.h"

namespace lockstep::data {

AnswerEncoder::AnswerEncoder(const AnswerSettings& settings, const EncoderContext& context)
    : context_(context),
      max_length_(checked_max_length(settings.text.max_length, 2, context.model_limit)),
      assistant_only_loss_(settings.assistant_only_loss) {
  if (settings.text.block_size)
    throw InputError(
        "block_size would join prompts and answers into one stream; set max_length instead");
  if (!has_template())
    plain_ = text_layout(settings.text, settings.force_bos).make_encoder(context);
}

std::string AnswerEncoder::fingerprint() const {
  if (!has_template()) return plain_.fingerprint;
  return fmt::format("{} {} {}", context_.chat_template->fingerprint(), assistant_only_loss_,
                     max_length_);
}

EncodedExample AnswerEncoder::plain(std::string prompt, std::string response) const {
  return plain_.encode({{std::move(prompt), std::move(response)}}, {});
}

EncodedExample AnswerEncoder::chat(const Chat& chat, std::size_t trained) const {
  if (trained == 0) return {};
  const auto encode = assistant_only_loss_ ? encode_assistant_turns : encode_whole_chat;
  EncodedChat encoded =
      encode(*context_.chat_template, *context_.tokenizer, chat, chat.messages.size() - trained);
  EncodedExample example{.doubts = std::move(encoded.doubts)};
  if (encoded.sequences.empty()) example.skip_reason = "they have no assistant's turn to train";
  for (auto& [tokens, targets] : encoded.sequences)
    example.sequences.push_back({std::move(tokens), std::move(targets)});
  truncate(example);
  if (example.truncated && !example.sequences.empty()) {
    example.doubts.insert(
        fmt::format("are cut at max_length ({}), so an assistant's turn is not trained to its end",
                    max_length_));
  }
  return example;
}

void AnswerEncoder::truncate(EncodedExample& example) const {
  for (EncodedSequence& sequence : example.sequences) {
    if (std::ssize(sequence.tokens) <= max_length_) continue;
    example.truncated = true;
    const auto end = static_cast<std::int32_t>(max_length_);
    std::erase_if(sequence.targets, [&](TokenSpan span) { return span.begin >= end; });
    if (sequence.targets.empty()) continue;
    sequence.targets.back().end = std::min(sequence.targets.back().end, end);
    sequence.tokens.resize(sequence.targets.back().end);
  }
  std::erase_if(example.sequences, [](const EncodedSequence& one) { return one.targets.empty(); });
  if (example.truncated && example.sequences.empty())
    example.skip_reason = fmt::format("the prompt alone fills max_length ({})", max_length_);
}

Layout answer_layout(Layout layout, Names roles, const AnswerSettings& settings,
                     EncodeFields encode) {
  roles.insert(roles.end(), layout.optional_columns.begin(), layout.optional_columns.end());
  layout.takes_nested = true;
  layout.required = "an answer to learn within max_length";
  layout.make_encoder = [roles = std::move(roles), settings,
                         encode = std::move(encode)](const EncoderContext& context) {
    const AnswerEncoder answers(settings, context);
    const auto encode_record = [=](const Record& record, const std::filesystem::path& file) {
      try {
        return encode(Fields(record, roles), answers);
      } catch (const InputError& error) {
        fail_at(file, record.line, "{}", error.what());
      }
    };
    return Encoder{encode_record, answers.fingerprint(), answers.max_length()};
  };
  return layout;
}

}  // namespace lockstep::data
