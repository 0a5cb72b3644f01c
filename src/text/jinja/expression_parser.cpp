// From the loosest binding to the tightest.

#include <algorithm>
#include <map>

#include "operators.h"
#include "parser.h"

namespace lockstep::jinja {

Node* Parser::tuple(Rule item) {
  Nodes items{(this->*item)()};
  if (!at(",")) return items[0];
  while (accept(",") && !at("%}") && !at("}}") && !at(")")) items.push_back((this->*item)());
  return sequence(Op::kTuple, std::move(items));
}

Node* Parser::expression() { return nested(&Parser::conditional); }

Node* Parser::conditional() {
  Node* node = disjunction();
  while (accept("if")) {
    node = make(Op::kConditional, {node, disjunction(), accept("else") ? expression() : nullptr});
  }
  return node;
}

Node* Parser::chain(Op op, std::string_view symbol, Rule operand) {
  Nodes operands{(this->*operand)()};
  while (accept(symbol)) operands.push_back((this->*operand)());
  return operands.size() == 1 ? operands[0] : make(op, std::move(operands));
}

Node* Parser::disjunction() { return chain(Op::kOr, "or", &Parser::conjunction); }
Node* Parser::conjunction() { return chain(Op::kAnd, "and", &Parser::negation); }

Node* Parser::negation() {
  return accept("not") ? make(Op::kNot, {nested(&Parser::negation)}) : comparison();
}

Node* Parser::comparison() {
  static const std::map<std::string_view, decltype(Node::comparison)> table = {
      {"==", equal},
      {"!=", [](auto& a, auto& b) { return !equal(a, b); }},
      {"<", [](auto& a, auto& b) { return std::is_lt(compare(a, b)); }},
      {"<=", [](auto& a, auto& b) { return std::is_lteq(compare(a, b)); }},
      {">", [](auto& a, auto& b) { return std::is_gt(compare(a, b)); }},
      {">=", [](auto& a, auto& b) { return std::is_gteq(compare(a, b)); }},
      {"in", [](auto& a, auto& b) { return contains(b, a); }},
      {"not", [](auto& a, auto& b) { return !contains(b, a); }},
  };
  Nodes operands{sum()};
  while (table.contains(peek().spelling)) {
    const std::string& symbol = next().spelling;
    if (symbol == "not") expect("in");
    operands.push_back(make(Op::kOperand, {sum()}));
    operands.back()->comparison = table.at(symbol);
  }
  return operands.size() == 1 ? operands[0] : make(Op::kCompare, std::move(operands));
}

Node* Parser::arithmetic(std::initializer_list<std::string_view> symbols, Rule operand) {
  static const std::map<std::string_view, decltype(Node::arithmetic)> table = {
      {"-", subtract},      {"*", multiply}, {"/", divide},
      {"//", floor_divide}, {"%", modulo},   {"**", power}};
  Node* node = (this->*operand)();
  while (std::ranges::find(symbols, peek().spelling) != symbols.end()) {
    const std::string& symbol = next().spelling;
    Nodes operands{node, (this->*operand)()};
    // A run of additions is one node, so that strings are joined in one buffer.
    while (symbol == "+" && accept("+")) operands.push_back((this->*operand)());
    node = make(symbol == "+" ? Op::kAdd : Op::kArithmetic, std::move(operands));
    if (symbol != "+") node->arithmetic = table.at(symbol);
  }
  return node;
}

Node* Parser::sum() { return arithmetic({"+", "-"}, &Parser::concatenation); }
Node* Parser::concatenation() { return chain(Op::kConcat, "~", &Parser::product); }
Node* Parser::product() { return arithmetic({"*", "/", "//", "%"}, &Parser::exponentiation); }
Node* Parser::exponentiation() { return arithmetic({"**"}, &Parser::filtered); }

Node* Parser::filtered() {
  for (Node* node = unary();;) {
    if (accept("|")) {
      node = filter(node);
    } else if (accept("is")) {
      node = test(node);
    } else if (at("(")) {
      node = make(Op::kCall, arguments(node));
    } else {
      return node;
    }
  }
}

Node* Parser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Value sign(std::int64_t{next().spelling == "-" ? -1 : 1});
  return make(Op::kSign, {nested(&Parser::unary)}, sign);
}

Node* Parser::primary() {
  if (accept("true") || accept("True")) return make(Op::kLiteral, {}, Value(true));
  if (accept("false") || accept("False")) return make(Op::kLiteral, {}, Value(false));
  if (accept("none") || accept("None")) return make(Op::kLiteral);
  if (peek().type == Token::Type::kName) return make(Op::kName, {}, expect_name());
  if (peek().type == Token::Type::kLiteral) {
    if (!peek().value.string()) return make(Op::kLiteral, {}, next().value);
    std::string joined;
    while (peek().value.string()) joined += *next().value.string();
    return make(Op::kLiteral, {}, Value(std::move(joined)));
  }
  if (accept("(")) {
    Node* node = at(")") ? sequence(Op::kTuple, {}) : tuple(&Parser::expression);
    expect(")");
    return node;
  }
  const bool dict = at("{");
  if (!accept("[") && !accept("{")) fail_expecting("an expression");
  const std::string_view closing = dict ? "}" : "]";
  Nodes items;
  while (!accept(closing)) {
    items.push_back(expression());
    if (dict) {
      expect(":");
      items.push_back(expression());
    }
    if (!at(closing)) expect(",");
  }
  return dict ? make(Op::kDict, std::move(items)) : sequence(Op::kList, std::move(items));
}

// One of constants is built once, here.
Node* Parser::sequence(Op op, Nodes items) {
  List constants;
  for (const Node* item : items) {
    if (item->op != Op::kLiteral) return make(op, std::move(items));
    constants.push_back(item->value);
  }
  return make(Op::kLiteral, {},
              Value(std::move(constants)).with_kind(op == Op::kList ? Kind::kList : Kind::kTuple));
}

Node* Parser::postfix(Node* node) {
  for (;;) {
    if (accept("[")) {
      node = subscript(node);
      expect("]");
    } else if (at("(")) {
      node = make(Op::kCall, arguments(node));
    } else if (!accept(".")) {
      return node;
    } else if (is(peek().value, Kind::kInt)) {
      node = make(Op::kItem, {node, primary()});
    } else {
      node = make(Op::kAttribute, {node}, expect_name());
      node->members = find_members(node->name());
    }
  }
}

Node* Parser::subscript(Node* object) {
  const auto bound = [&] { return at(":") || at("]") ? nullptr : expression(); };
  Node* start = at(":") ? nullptr : expression();
  if (!accept(":")) return make(Op::kItem, {object, start});
  return make(Op::kSlice, {object, start, bound(), accept(":") ? bound() : nullptr});
}

Parser::Nodes Parser::arguments(Node* first) {
  Nodes all{first};
  bool keyword = false, star = false, double_star = false;
  for (expect("("); !accept(")");) {
    bool in_order = !double_star;
    if (accept("*")) {
      in_order = in_order && !std::exchange(star, true);
      all.push_back(make(Op::kStar, {expression()}));
    } else if (accept("**")) {
      double_star = true;
      all.push_back(make(Op::kDoubleStar, {expression()}));
    } else if (peek(1).spelling == "=") {
      keyword = true;
      const Value name = expect_name();
      next();
      all.push_back(make(Op::kKeyword, {expression()}, name));
    } else {
      in_order = in_order && !star && !keyword;
      all.push_back(expression());
    }
    if (!in_order) fail("the arguments are out of order");
    if (!at(")")) expect(",");
  }
  return all;
}

Node* Parser::filter(Node* subject) {
  const Value name = expect_name();
  Node* node = make(Op::kFilter, at("(") ? arguments(subject) : Nodes{subject}, name);
  node->builtin = find_filter(node->name());
  return node;
}

Node* Parser::test(Node* subject) {
  const bool negated = accept("not");
  const Value name = expect_name();
  Nodes parts{subject};
  if (at("is")) fail("tests cannot be chained");
  if (at("(")) {
    parts = arguments(subject);
  } else if (peek().type == Token::Type::kLiteral || at("[") || at("{") ||
             (peek().type == Token::Type::kName && !at("else") && !at("or") && !at("and"))) {
    parts.push_back(postfix(primary()));
  }
  Node* node = make(Op::kTest, std::move(parts), name);
  node->builtin = find_builtin(builtin_tests(), node->name());
  return negated ? make(Op::kNot, {node}) : node;
}

}  // namespace lockstep::jinja
