#pragma once

#include "lockstep/data/detail/layout.h"
#include "lockstep/text/detail/chat_template.h"

namespace lockstep::data {

/// Whether a text is a list of messages as JSON, which is how a CSV cell holds one.
bool is_json_of_chat(const std::string& text);

/// A record's cells by name, and the chats that they hold. Its errors name no file or line.
class Fields {
 public:
  /// `names` are those of the cells, in their order.
  Fields(const Record& record, const Names& names) : record_(&record), names_(&names) {}

  /// False for a cell that is blank, or that the layout does not have.
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] bool is_nested(std::string_view name) const;
  [[nodiscard]] bool holds_messages(std::string_view name) const;
  [[nodiscard]] const std::string& cell(std::string_view name) const {
    return record_->cells.at(index(name));
  }
  /// Throws InputError for a list or an object.
  [[nodiscard]] const std::string& text(std::string_view name) const;
  /// A nested cell, or one that holds JSON as text. None for a blank one.
  [[nodiscard]] jinja::Value json(std::string_view name) const;

  /// A list of messages or a single one, also in ShareGPT's form. A text is one turn of `role`,
  /// or without one their JSON.
  [[nodiscard]] jinja::Value::List messages(std::string_view name, const char* role) const;
  /// Alpaca's instruction, and its input on a line of its own.
  [[nodiscard]] std::string instruction() const;
  /// Those messages after the record's `system` and `history`, with its `tools` and
  /// `chat_template_kwargs`.
  [[nodiscard]] Chat chat(const jinja::Value::List& messages) const;
  /// Adds a doubt to an example made without a template, if it leaves out the system text or
  /// history.
  [[nodiscard]] EncodedExample without_context(EncodedExample plain) const;

 private:
  [[nodiscard]] std::size_t index(std::string_view name) const;

  const Record* record_;
  const Names* names_;
};

/// The optional columns that `Fields::chat` reads.
inline Names chat_columns() { return {"system", "history", "tools", "chat_template_kwargs"}; }

}  // namespace lockstep::data
