#include "json_slicer.h"

#include "../io/input_error.h"
#include "../io/text_source.h"
#include "../strings/excerpt.h"

namespace lockstep::data {
namespace {

constexpr int kEnd = -1;
constexpr std::int64_t kMaxDepth = 1000;

bool is_space(int c) { return c == ' ' || c == '\n' || c == '\t'; }

/// Walks over JSON text, knowing only strings and brackets.
class Cursor {
 public:
  explicit Cursor(const TextFile& file) : path_(file.path), source_(file) {}

  [[nodiscard]] std::int64_t line() const { return line_; }

  /// Skips white space and gives the next character, without taking it.
  int next() {
    while (true) {
      while (is_space(peek())) advance();
      // Each of several joined files may have its byte-order mark.
      const std::size_t mark = mark_length(std::string_view(buffer_).substr(at_));
      if (mark == 0) return peek();
      at_ += mark;
    }
  }

  bool accept(char c) {
    if (next() != c) return false;
    advance();
    return true;
  }

  void expect(char c, std::string_view what) {
    if (!accept(c)) fail_here(what);
  }

  [[noreturn]] void fail_here(std::string_view expected) {
    if (next() == kEnd) {
      fail_at(path_, line_, "broken JSON: the file ends before {}; is it truncated?", expected);
    }
    fail_at(path_, line_, "broken JSON: expected {}, but found {}", expected,
            excerpt(std::string_view(buffer_).substr(at_)));
  }

  /// Passes over one value, copying it to `out` unless that is null.
  void take_value(std::string* out) {
    const int first = next();
    if (first == kEnd || ends_scalar(first)) fail_here("a value");
    out_ = out;
    if (out_ != nullptr) out_->clear();
    value_line_ = line_;
    if (first == '"') {
      take_string();
    } else if (first == '{' || first == '[') {
      take_brackets();
    } else {
      while (peek() != kEnd && !ends_scalar(peek())) advance();
    }
    out_ = nullptr;
  }

 private:
  static bool ends_scalar(int c) { return is_space(c) || c == ',' || c == ']' || c == '}'; }

  int peek() {
    while (at_ == buffer_.size()) {
      buffer_.clear();
      at_ = 0;
      if (out_ != nullptr && out_->size() > kMaxRecordBytes) {
        fail_at(path_, value_line_, "the record does not end within the limit of {} MiB",
                kMaxRecordMebibytes);
      }
      if (!source_.read(buffer_)) return kEnd;
    }
    return static_cast<unsigned char>(buffer_[at_]);
  }

  void advance() {
    const char c = buffer_[at_++];
    if (c == '\n') ++line_;
    if (out_ != nullptr) *out_ += c;
  }

  void take_string() {
    advance();
    for (bool escaped = false;;) {
      const int c = peek();
      if (c == kEnd || c == '\n') {
        fail_at(path_, line_,
                "broken JSON: a quote is not closed; inside a string, write a line break as \\n "
                "and a quote as \\\"");
      }
      advance();
      if (c == '"' && !escaped) return;
      escaped = c == '\\' && !escaped;
    }
  }

  void take_brackets() {
    std::int64_t depth = 0;
    do {
      const int c = peek();
      if (c == kEnd) fail_at(path_, value_line_, "broken JSON: a bracket is never closed");
      if (c == '"') {
        take_string();
        continue;
      }
      if (c == '{' || c == '[') ++depth;
      if (c == '}' || c == ']') --depth;
      if (depth > kMaxDepth) {
        fail_at(path_, value_line_, "broken JSON: it is nested deeper than the limit of {} levels",
                kMaxDepth);
      }
      advance();
    } while (depth > 0);
  }

  fs::path path_;
  TextSource source_;
  std::string buffer_;
  std::size_t at_ = 0;
  std::int64_t line_ = 1;
  std::int64_t value_line_ = 1;
  std::string* out_ = nullptr;
};

/// Calls `take` at each item, from just inside the opening bracket to just past `close`.
template <class Take>
void for_each_item(Cursor& cursor, char close, Take take) {
  if (cursor.accept(close)) return;
  do {
    take();
  } while (cursor.accept(','));
  cursor.expect(close, fmt::format("',' or '{}'", close));
}

/// Calls `take` with the key, as written, at each value of the object that comes next.
template <class Take>
void for_each_member(Cursor& cursor, Take take) {
  cursor.expect('{', "'{'");
  std::string key;
  for_each_item(cursor, '}', [&] {
    if (cursor.next() != '"') cursor.fail_here("a key in double quotes");
    cursor.take_value(&key);
    cursor.expect(':', "':'");
    take(key);
  });
}

bool starts_with_flat_array(const TextFile& file) {
  Cursor cursor(file);
  return cursor.accept('[') && cursor.next() != '{' && cursor.next() != '[' && cursor.next() != ']';
}

}  // namespace

JsonOutline outline_json(const TextFile& file) {
  Cursor cursor(file);
  if (cursor.next() != '{') return {};
  JsonOutline outline;
  std::size_t bytes = 0;
  const auto keep = [&](const std::string& key, std::vector<std::string>& keys) {
    // Any more would not be one record, and would take memory without a bound.
    bytes += key.size();
    if (keys.empty() || (keys.size() < kMaxColumns && bytes < kMaxRecordBytes)) keys.push_back(key);
  };
  for_each_member(cursor, [&](const std::string& key) {
    if (!cursor.accept('[')) {
      if (cursor.next() != '{') keep(key, outline.scalars);
      return cursor.take_value(nullptr);
    }
    if (cursor.next() == '{') keep(key, outline.lists);
    for_each_item(cursor, ']', [&] { cursor.take_value(nullptr); });
  });
  return cursor.next() == kEnd ? outline : JsonOutline();
}

void slice_json(const TextFile& file, const std::optional<std::string>& records_key,
                bool arrays_are_records, const JsonSink& sink) {
  Cursor cursor(file);
  std::string json;
  const auto take_record = [&] {
    cursor.next();
    const std::int64_t line = cursor.line();
    cursor.take_value(&json);
    sink(json, line);
  };
  if (records_key) {
    for_each_member(cursor, [&](const std::string& key) {
      if (key != *records_key || !cursor.accept('[')) return cursor.take_value(nullptr);
      for_each_item(cursor, ']', take_record);
    });
  } else if (cursor.next() == '[' && !(arrays_are_records && starts_with_flat_array(file))) {
    cursor.accept('[');
    for_each_item(cursor, ']', take_record);
    if (cursor.next() != kEnd) cursor.fail_here("the end of the file after its array");
  } else {
    while (cursor.next() != kEnd) take_record();
  }
}

}  // namespace lockstep::data
