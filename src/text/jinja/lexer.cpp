#include "lexer.h"

#include "lockstep/base/strings.h"
#include "str.h"

namespace lockstep::jinja {
namespace {

constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 20U;

/// 36 for what is no digit in any base.
int digit_value(char c) {
  if (is_digit(c)) return c - '0';
  if (c >= 'A' && c <= 'Z') return c - 'A' + 10;
  return c >= 'a' && c <= 'z' ? c - 'a' + 10 : 36;
}

bool is_name_character(char c) { return digit_value(c) < 36 || c == '_'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      std::size_t open = source_.find('{', at_);
      while (open != kNotFound && source_.substr(open + 1, 1).find_first_of("{%#") != 0) {
        open = source_.find('{', open + 1);
      }
      text_until(std::min(open, source_.size()));
      if (open == kNotFound) break;
      const char type = source_[open + 1];
      if (type == '#') {
        comment();
      } else if (type == '%' && skip_raw_tag("raw")) {
        raw();
      } else {
        tag(type == '%');
      }
    }
    emit(Token::Type::kEnd);
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] std::string_view rest() const { return source_.substr(at_); }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }
  bool skip(std::string_view word) {
    const bool found = rest().starts_with(word);
    if (found) at_ += word.size();
    return found;
  }
  void skip_whitespace() { at_ = source_.size() - strip(rest(), Side::kLeft).size(); }
  void skip_opening() { at_ += peek(2) == '-' || peek(2) == '+' ? 3 : 2; }

  void update_line() {
    const std::string_view passed = source_.substr(counted_, at_ - counted_);
    sandbox.line += static_cast<int>(std::ranges::count(passed, '\n'));
    counted_ = at_;
  }
  void emit(Token::Type type, std::string_view spelling = {}, Value value = {}) {
    tokens_.push_back({type, sandbox.line, std::string(spelling), std::move(value)});
  }

  /// Emits the text before the tag at `open`, less what the tag or lstrip_blocks removes.
  void text_until(std::size_t open) {
    update_line();
    std::string_view data = source_.substr(at_, open - at_);
    const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
    at_ = open;
    if (peek(2) == '-') {
      data = strip(data, Side::kRight);
    } else if (open < source_.size() && peek(1) != '{' && peek(2) != '+') {
      const std::size_t last_line = data.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && strip(data.substr(last_line), Side::kLeft).empty()) {
        data = data.substr(0, last_line);
      }
    }
    if (!data.empty()) emit(Token::Type::kText, {}, Value(data));
    update_line();
  }

  /// Skips `closing` with its whitespace control. `block` applies trim_blocks and allows `+`.
  bool skip_closing(std::string_view closing, bool block) {
    const char sign = peek() == '-' || (block && peek() == '+') ? peek() : '\0';
    if (!rest().substr(sign != 0 ? 1 : 0).starts_with(closing)) return false;
    at_ += closing.size() + (sign != 0 ? 1 : 0);
    if (sign == '-') skip_whitespace();
    if (sign == 0 && block) skip("\n");
    return true;
  }

  bool skip_raw_tag(std::string_view name) {
    const std::size_t start = at_;
    skip_opening();
    skip_whitespace();
    if (skip(name)) {
      skip_whitespace();
      if (skip_closing("%}", name == "endraw")) return true;
    }
    at_ = start;
    return false;
  }

  void comment() {
    for (skip_opening(); !skip_closing("#}", true); ++at_) {
      if (at_ == source_.size()) fail("the comment is not closed");
    }
  }

  void raw() {
    const std::size_t start = at_;
    for (std::size_t open = start; (open = source_.find("{%", open)) != kNotFound; ++open) {
      at_ = open;
      if (!skip_raw_tag("endraw")) continue;
      const std::size_t end = std::exchange(at_, start);
      text_until(open);
      at_ = end;
      return;
    }
    fail("the raw block is not closed");
  }

  void tag(bool block) {
    emit(Token::Type::kSymbol, block ? "{%" : "{{");
    skip_opening();
    const std::string_view closing = block ? "%}" : "}}";
    int brackets = 0;  // The parser checks that they match.
    for (;;) {
      skip_whitespace();
      update_line();
      if (brackets == 0 && skip_closing(closing, block)) return emit(Token::Type::kSymbol, closing);
      if (at_ == source_.size()) return;
      const char c = peek();
      if (is_digit(c)) {
        emit(Token::Type::kLiteral, {}, number());
      } else if (c == '"' || c == '\'') {
        emit(Token::Type::kLiteral, {}, string());
      } else if (is_name_character(c)) {
        const std::size_t start = at_;
        while (is_name_character(peek())) ++at_;
        emit(Token::Type::kName, source_.substr(start, at_ - start));
      } else {
        symbol();
        if (c == '(' || c == '[' || c == '{') ++brackets;
        if (c == ')' || c == ']' || c == '}') --brackets;
        if (brackets < 0) fail("unexpected '{}'", c);
      }
    }
  }

  void symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", ">=", "<="}) {
      if (skip(pair)) return emit(Token::Type::kSymbol, pair);
    }
    const std::string_view single = rest().substr(0, text::character_size(peek()));
    if (single.find_first_of("+-/*%~[](){}><=.:|,") != 0) fail("unexpected '{}'", single);
    at_ += single.size();
    emit(Token::Type::kSymbol, single);
  }

  std::string digits(int base) {
    std::string out;
    while (digit_value(peek()) < base || (peek() == '_' && digit_value(peek(1)) < base)) {
      if (!skip("_")) out += source_[at_++];
    }
    return out;
  }

  Value number() {
    const bool subscript = source_[at_ - 1] == '.';  // `a.0.1` has no float.
    const int base = skip("0x") || skip("0X")   ? 16
                     : skip("0o") || skip("0O") ? 8
                     : skip("0b") || skip("0B") ? 2
                                                : 10;
    std::string spelling = digits(base);
    const std::size_t whole = spelling.size();
    if (base == 10 && !subscript) {
      if (is_digit(peek(1)) && skip(".")) spelling.append(".").append(digits(10));
      const std::size_t mark = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
      if ((peek() == 'e' || peek() == 'E') && is_digit(peek(mark))) {
        spelling += rest().substr(0, mark);
        at_ += mark;
        spelling += digits(10);
      }
    }
    if (spelling.size() > whole) {
      if (const auto real = parse_exact<double>(spelling)) return Value(*real);
    } else if (std::int64_t integer = 0;
               std::from_chars(spelling.data(), spelling.data() + whole, integer, base).ec ==
                   std::errc() &&
               (base != 10 || spelling[0] != '0' || integer == 0)) {
      return Value(integer);
    }
    fail("the number '{}' is malformed or exceeds the limit of 64 bits", spelling);
  }

  /// After a backslash.
  void escape(std::string& out) {
    const char c = peek();
    const std::size_t simple = std::string_view("\\'\"abfnrtv").find(c);
    const int size = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    std::uint32_t code = 0;
    if (simple != kNotFound) {
      code = static_cast<unsigned char>("\\'\"\a\b\f\n\r\t\v"[simple]);
      ++at_;
    } else if (digit_value(c) < 8) {
      for (int i = 0; i < 3 && digit_value(peek()) < 8; ++i)
        code = code * 8 + digit_value(source_[at_++]);
    } else if (size > 0) {
      ++at_;
      for (int i = 0; i < size; ++i) {
        if (digit_value(peek()) >= 16) fail("the escape \\{} has too few digits", c);
        code = code * 16 + digit_value(source_[at_++]);
      }
    } else if (skip("\n")) {
      return;
    } else {
      code = '\\';
    }
    if (c == 'N' || !text::is_ascii(c) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      fail("this escape is not supported");
    }
    text::append_character(out, code);
  }

  Value string() {
    const std::string_view quote = source_.substr(at_++, 1);
    std::string out;
    while (!skip(quote)) {
      if (at_ == source_.size()) fail("the string is not closed");
      if (skip("\\")) {
        escape(out);
      } else {
        out += source_[at_++];
      }
    }
    return Value(std::move(out));
  }

  std::string_view source_;
  std::size_t at_ = 0;
  std::size_t counted_ = 0;  // The line breaks before this are in the line number.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  sandbox.line = 1;
  if (source.size() > kMaxSourceBytes) {
    fail("the template exceeds the size limit of {} bytes", kMaxSourceBytes);
  }
  std::string normal = replace(replace(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (normal.ends_with('\n')) normal.pop_back();
  if (!text::is_utf8(normal)) {
    const auto bad = std::ranges::mismatch(normal, text::repair_utf8(normal)).in1;
    sandbox.line += static_cast<int>(std::count(normal.begin(), bad, '\n'));
    fail("the template is not valid UTF-8");
  }
  return Lexer(normal).run();
}

}  // namespace lockstep::jinja
