#pragma once

#include "lexer.h"
#include "syntax.h"

namespace lockstep::jinja {

/// Recursive descent, with Jinja's grammar.
class Parser {
 public:
  Parser(std::string_view source, Program& program)
      : tokens_(tokenize(source)), program_(program) {}

  /// Up to and including the name of one of the `ends` tags; without any, up to the end.
  Node* statements(std::initializer_list<std::string_view> ends);

 private:
  using Nodes = std::vector<Node*>;
  using Rule = Node* (Parser::*)();

  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] bool at(std::string_view spelling) const { return peek().spelling == spelling; }
  const Token& next();
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  Value expect_name();
  [[noreturn]] void fail_expecting(std::string_view wanted) const;
  Node* make(Op op, Nodes children = {}, Value value = {});
  /// Applies a rule one level deeper.
  Node* nested(Rule rule);

  Node* statement();
  Node* block(std::initializer_list<std::string_view> ends);
  [[nodiscard]] bool ended_with(std::string_view name) const;
  /// A block that Jinja compiles as a function of its own, which `break` cannot leave.
  Node* macro(Nodes parameters, std::string_view end);
  Nodes signature();
  Node* target();
  Node* targets();
  Node* if_statement();
  Node* for_statement();
  Node* set_statement();
  Node* capture(Node* destination, std::string_view end);
  Node* call_block();
  Node* with_statement();

  Node* tuple(Rule item);
  Node* expression();
  Node* conditional();
  Node* chain(Op op, std::string_view symbol, Rule operand);
  Node* disjunction();
  Node* conjunction();
  Node* negation();
  Node* comparison();
  Node* arithmetic(std::initializer_list<std::string_view> symbols, Rule operand);
  Node* sum();
  Node* concatenation();
  Node* product();
  Node* exponentiation();
  Node* filtered();
  Node* unary();
  Node* primary();
  Node* sequence(Op op, Nodes items);
  Node* postfix(Node* node);
  Node* subscript(Node* object);
  Nodes arguments(Node* first);
  Node* filter(Node* subject);
  Node* test(Node* subject);

  std::vector<Token> tokens_;
  Program& program_;
  std::size_t at_ = 0;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace lockstep::jinja
