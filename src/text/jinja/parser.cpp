// The parser's steps over tokens, and its statements.

#include "parser.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace lockstep::jinja {

void parse(std::string_view source, Program& program) {
  program.root = Parser(source, program).statements({});
}

const Token& Parser::next() {
  const Token& token = peek();
  sandbox.line = token.line;
  ++at_;
  return token;
}

bool Parser::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  next();
  return true;
}

void Parser::expect(std::string_view spelling) {
  if (!accept(spelling)) fail_expecting(fmt::format("'{}'", spelling));
}

Value Parser::expect_name() {
  if (peek().type != Token::Type::kName) fail_expecting("a name");
  return Value(next().spelling);
}

void Parser::fail_expecting(std::string_view wanted) const {
  sandbox.line = peek().line;
  if (peek().type == Token::Type::kEnd) fail("expected {}, but the template ends", wanted);
  fail("expected {}, but found '{}'", wanted,
       peek().spelling.empty() ? peek().value.to_json() : peek().spelling);
}

Node* Parser::make(Op op, Nodes children, Value value) {
  constexpr int kMaxHeight = 3 * kMaxSyntaxDepth;  // A chain such as a.b.c nests without recursion.
  Node& node =
      program_.nodes.emplace_back(Node{op, sandbox.line, std::move(children), std::move(value)});
  for (const Node* child : node.children) {
    if (child) node.height = std::max(node.height, child->height + 1);
  }
  if (node.height > kMaxHeight) fail("the syntax exceeds the depth limit of {}", kMaxHeight);
  return &node;
}

Node* Parser::nested(Rule rule) {
  if (++depth_ > kMaxSyntaxDepth) fail("the syntax exceeds the depth limit of {}", kMaxSyntaxDepth);
  Node* node = (this->*rule)();
  --depth_;
  return node;
}

Node* Parser::statements(std::initializer_list<std::string_view> ends) {
  Nodes body;
  while (peek().type != Token::Type::kEnd) {
    if (peek().type == Token::Type::kText) {
      body.push_back(make(Op::kLiteral, {}, next().value));
    } else if (accept("{{")) {
      body.push_back(tuple(&Parser::expression));
      expect("}}");
    } else {
      expect("{%");
      if (std::ranges::any_of(ends, [&](auto end) { return accept(end); })) {
        return make(Op::kBody, std::move(body));
      }
      const int line = peek().line;
      body.push_back(nested(&Parser::statement));
      body.back()->line = line;
      expect("%}");
    }
  }
  if (ends.size() > 0) fail_expecting(fmt::format("'{}'", fmt::join(ends, "' or '")));
  return make(Op::kBody, std::move(body));
}

Node* Parser::block(std::initializer_list<std::string_view> ends) {
  accept(":");
  expect("%}");
  return statements(ends);
}

bool Parser::ended_with(std::string_view name) const { return tokens_[at_ - 1].spelling == name; }

Node* Parser::statement() {
  if (accept("if")) return if_statement();
  if (accept("for")) return for_statement();
  if (accept("set")) return set_statement();
  if (accept("filter")) return capture(nullptr, "endfilter");
  if (accept("call")) return call_block();
  if (accept("with")) return with_statement();
  if (accept("macro")) {
    Node* name = make(Op::kStore, {}, expect_name());
    Node* definition = macro(signature(), "endmacro");
    definition->value = name->value;
    return make(Op::kSet, {name, definition});
  }
  // In transformers this is a call block, so its body has a scope of its own.
  if (accept("generation")) return make(Op::kCall, {macro({}, "endgeneration")});
  const Value name = expect_name();
  const std::string& tag = *name.string();
  if (tag != "break" && tag != "continue") fail("the tag '{}' is not supported here", tag);
  if (!in_loop_) fail("'{}' is outside a loop", tag);
  return make(tag == "break" ? Op::kBreak : Op::kContinue);
}

Node* Parser::macro(Nodes parameters, std::string_view end) {
  const bool outer = std::exchange(in_loop_, false);
  parameters.push_back(block({end}));
  in_loop_ = outer;
  return make(Op::kMacro, std::move(parameters), Value("caller"));
}

Parser::Nodes Parser::signature() {
  Nodes parameters;
  for (expect("("); !accept(")");) {
    if (!parameters.empty()) expect(",");
    const Node* name = target();
    if (name->op != Op::kStore) fail("a parameter must be a name");
    Node* usual = accept("=") ? expression() : nullptr;
    if (!usual && !parameters.empty() && parameters.back()->children[0]) {
      fail("the parameter '{}' needs a default", name->name());
    }
    parameters.push_back(make(Op::kParameter, {usual}, name->value));
  }
  return parameters;
}

Node* Parser::target() {
  if (accept("(")) {
    Node* inner = at(")") ? make(Op::kTuple) : nested(&Parser::targets);
    expect(")");
    return inner;
  }
  if (peek().type != Token::Type::kName) fail_expecting("a name");
  Node* node = primary();
  if (node->op != Op::kName) fail("cannot assign to a constant");
  if (accept(".")) return make(Op::kStoreField, {node}, expect_name());
  node->op = Op::kStore;
  return node;
}

Node* Parser::targets() { return tuple(&Parser::target); }

Node* Parser::if_statement() {
  Nodes parts;
  do {
    parts.push_back(tuple(&Parser::disjunction));
    parts.push_back(block({"elif", "else", "endif"}));
  } while (ended_with("elif"));
  if (ended_with("else")) parts.push_back(block({"endif"}));
  return make(Op::kIf, std::move(parts));
}

Node* Parser::for_statement() {
  const std::size_t start = at_;
  Node* item = targets();
  expect("in");
  Node* iterable = tuple(&Parser::disjunction);
  Node* condition = nullptr;
  if (accept("if")) {
    // The filter has a scope of its own, and so its own copy of the target.
    const std::size_t resume = std::exchange(at_, start);
    Node* copy = targets();
    at_ = resume;
    condition = make(Op::kLoopFilter, {copy, expression()});
  }
  if (accept("recursive")) fail("recursive loops are not supported");
  const bool outer = std::exchange(in_loop_, true);
  Node* body = block({"else", "endfor"});
  in_loop_ = outer;
  Node* otherwise = ended_with("else") ? block({"endfor"}) : nullptr;
  return make(Op::kFor, {item, iterable, body, otherwise, condition});
}

Node* Parser::set_statement() {
  Node* destination = targets();
  if (accept("=")) return make(Op::kSet, {destination, tuple(&Parser::expression)});
  return capture(destination, "endset");
}

Node* Parser::capture(Node* destination, std::string_view end) {
  Node* filters = make(Op::kCaptured);
  if (!destination) filters = filter(filters);
  while (accept("|")) filters = filter(filters);
  return make(Op::kCapture, {destination, block({end}), filters});
}

Node* Parser::call_block() {
  Nodes parameters = at("(") ? signature() : Nodes();
  const Node* call = expression();
  if (call->op != Op::kCall) fail("a call block needs a call");
  Nodes parts = call->children;
  parts.push_back(make(Op::kKeyword, {macro(std::move(parameters), "endcall")}, Value("caller")));
  sandbox.line = call->line;
  return make(Op::kCallBlock, {make(Op::kCall, std::move(parts))});
}

Node* Parser::with_statement() {
  Nodes parts;
  while (!at("%}")) {
    if (!parts.empty()) expect(",");
    parts.push_back(targets());
    expect("=");
    parts.push_back(expression());
  }
  parts.push_back(block({"endwith"}));
  return make(Op::kWith, std::move(parts));
}

}  // namespace lockstep::jinja
