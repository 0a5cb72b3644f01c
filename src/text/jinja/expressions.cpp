#include "access.h"
#include "operators.h"
#include "renderer.h"

namespace lockstep::jinja {

Value& Renderer::variable(Address address) {
  if (address.hops == Address::kGlobal) return globals_[address.slot];
  Frame* frame = frame_;
  for (int i = 0; i < address.hops; ++i) frame = frame->outer;
  return frame->slots[address.slot];
}

Value Renderer::evaluate(const Node& node) {
  sandbox.line = node.line;
  const Descent descent;
  switch (node.op) {
    case Op::kLiteral:
      return node.value.borrowed();
    case Op::kName:
      return variable(node.address);
    case Op::kAttribute:
      return get_attribute(evaluate(node[0]), node.value.borrowed(), node.members);
    case Op::kItem:
    case Op::kArithmetic: {
      const Value left = evaluate(node[0]);
      return (node.op == Op::kItem ? get_item : node.arithmetic)(left, evaluate(node[1]));
    }
    case Op::kSlice:
      return evaluate_slice(node);
    case Op::kCall:
      return evaluate_call(node);
    case Op::kFilter:
    case Op::kTest:
      return evaluate_builtin(node);
    case Op::kNot:
      return Value(!evaluate(node[0]).truthy());
    case Op::kAnd:
    case Op::kOr:
      for (std::size_t i = 0;; ++i) {
        Value value = evaluate(node[i]);
        if (i + 1 == node.children.size() || value.truthy() == (node.op == Op::kOr)) return value;
      }
    case Op::kConditional:
      return evaluate_or(node.children[evaluate(node[1]).truthy() ? 0 : 2], undefined());
    case Op::kSign: {
      const Value operand = evaluate(node[0]);
      if (!is(operand, kNumbers)) fail_type("put a sign on", operand);
      return multiply(operand, node.value);
    }
    case Op::kAdd: {
      const std::size_t mark = out_.size();
      std::optional<Value> sum = print_sum(node);
      return sum ? *std::move(sum) : cut(mark);
    }
    case Op::kConcat: {
      const std::size_t mark = out_.size();
      execute_body(node);
      return cut(mark);
    }
    case Op::kCompare:
      return Value(evaluate_comparison(node));
    case Op::kMacro:
      return make_value(Kind::kMacro,
                        Closure{&node, frame_, open_scopes_.size() - 1, open_scopes_.back()});
    case Op::kCaptured:
      return std::exchange(captured_, {});
    default:
      return evaluate_container(node);
  }
}

Value Renderer::evaluate_or(const Node* node, Value otherwise) {
  return node ? evaluate(*node) : std::move(otherwise);
}

Value Renderer::evaluate_container(const Node& node) {
  const Reservation reservation(node.children.size() * sizeof(Value));
  List items;
  items.reserve(node.children.size());
  for (const Node* child : node.children) items.push_back(evaluate(*child));
  if (node.op == Op::kList) return Value(std::move(items));
  if (node.op == Op::kTuple) return make_tuple(std::move(items));
  Dict entries;
  for (std::size_t i = 0; i < items.size(); i += 2) set_entry(entries, items[i], items[i + 1]);
  return Value(std::move(entries));
}

Value Renderer::evaluate_slice(const Node& node) {
  const Value object = evaluate(node[0]);
  const Value start = evaluate_or(node.children[1], {}), stop = evaluate_or(node.children[2], {});
  return get_slice(object, start, stop, evaluate_or(node.children[3], {}));
}

bool Renderer::evaluate_comparison(const Node& node) {
  Value left = evaluate(node[0]);
  for (const Node* operand : std::span(node.children).subspan(1)) {
    Value right = evaluate((*operand)[0]);
    if (!operand->comparison(left, right)) return false;
    left = std::move(right);
  }
  return true;
}

std::optional<Value> Renderer::print_sum(const Node& node) {
  const std::size_t mark = out_.size();
  std::optional<Value> sum;
  for (const Node* operand : node.children) {
    Value value = evaluate(*operand);
    if (sum) {
      sum = add(*sum, value);
    } else if (is(value, Kind::kString)) {
      append(out_, *value.string());
    } else {
      sum = operand == node.children[0] ? std::move(value) : add(cut(mark), value);
    }
  }
  return sum;
}

}  // namespace lockstep::jinja
