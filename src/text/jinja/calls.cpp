#include <algorithm>

#include "access.h"
#include "iteration.h"
#include "renderer.h"

namespace lockstep::jinja {
namespace {

std::optional<Value> take_keyword(Dict& keywords, std::string_view name) {
  if (!find_entry(keywords, name)) return std::nullopt;
  const auto found = std::ranges::find(keywords, name, &Dict::value_type::first);
  Value value = std::move(found->second);
  spend(keywords.end() - found);
  keywords.erase(found);
  return value;
}

}  // namespace

Arguments Renderer::evaluate_arguments(const Node& node, Reservation& reservation) {
  Arguments arguments;
  const auto add_value = [&](Value value) {
    reservation.grow(sizeof(Value));
    append(arguments.values, std::move(value));
  };
  const auto add_keyword = [&](const std::string& name, Value value) {
    if (find_entry(arguments.keywords, name)) fail("the argument '{}' is repeated", name);
    reservation.grow(sizeof(Dict::value_type) + name.size());
    arguments.keywords.emplace_back(name, std::move(value));
  };
  for (const Node* argument : std::span(node.children).subspan(1)) {
    if (argument->op == Op::kKeyword) {
      add_keyword(argument->name(), evaluate((*argument)[0]));
    } else if (argument->op == Op::kStar) {
      Cursor cursor(evaluate((*argument)[0]));
      for (Value item; cursor.next(item);) add_value(item);
    } else if (argument->op == Op::kDoubleStar) {
      const Value entries = evaluate((*argument)[0]);
      for (const auto& [key, item] : require_dict(entries))
        add_keyword(require_string(decode_key(key)), item);
    } else {
      add_value(evaluate(*argument));
    }
  }
  sandbox.line = node.line;
  return arguments;
}

Value Renderer::evaluate_builtin(const Node& node) {
  const Value subject = evaluate(node[0]);
  Reservation reservation(0);
  Arguments arguments = evaluate_arguments(node, reservation);
  if (!node.builtin) fail("there is no filter or test named '{}'", node.name());
  return (*node.builtin)(subject, std::move(arguments));
}

Value Renderer::evaluate_call(const Node& node) {
  const Node& callee = node[0];
  Reservation reservation(0);
  Value function;
  if (callee.op == Op::kAttribute) {
    // A method that is called at once needs no bound object.
    const Value object = evaluate(callee[0]);
    const Member* member = member_of(object, callee.members);
    if (member && member->role == Member::Role::kMethod) {
      return member->builtin(object, evaluate_arguments(node, reservation));
    }
    if (member && member->role == Member::Role::kMutator) {
      fail("'{}' would modify {}, which the sandbox forbids", callee.name(), type_name(object));
    }
    function = get_attribute(object, callee.value.borrowed(), callee.members);
  } else {
    function = evaluate(callee);
  }
  Arguments arguments = evaluate_arguments(node, reservation);
  if (is(function, Kind::kFunction)) {
    const auto& [builtin, self] = function.as<BoundFunction>();
    return (*builtin)(self, std::move(arguments));
  }
  if (!is(function, Kind::kMacro)) fail_type("call", function);
  Value result = call_macro(function.as<Closure>(), std::move(arguments));
  sandbox.line = node.line;
  return result;
}

Value Renderer::call_macro(const Closure& closure, Arguments arguments) {
  const Node& macro = *closure.macro;
  if (closure.scope_index >= open_scopes_.size() ||
      open_scopes_[closure.scope_index] != closure.scope_id) {
    fail("calling '{}' after the end of the block that defined it is not supported", macro.name());
  }
  const std::size_t count = macro.children.size() - 1;
  List& values = arguments.values;
  Dict& keywords = arguments.keywords;
  Frame frame(macro, closure.frame);
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < count; ++i) {
    auto value = i < values.size() ? std::move(values[i]) : take_keyword(keywords, macro[i].name());
    if (!value && macro[i].children[0]) missing.push_back(i);
    frame.slots[i] = value ? *std::move(value) : undefined(macro[i].value.borrowed());
  }
  values.erase(values.begin(),
               values.begin() + std::min(std::ssize(values), std::ssize(macro.children) - 1));
  if (macro.caller_slot >= 0) {
    const Value caller = take_keyword(keywords, "caller").value_or(Value());
    frame.slots[macro.caller_slot] = caller.is_none() ? undefined(Value("caller")) : caller;
  }
  if (macro.kwargs_slot >= 0) {
    frame.slots[macro.kwargs_slot] = Value(std::move(keywords));
  } else if (!keywords.empty()) {
    fail("'{}' did not expect the argument '{}'", macro.name(), keywords.front().first);
  }
  if (macro.varargs_slot >= 0) {
    frame.slots[macro.varargs_slot] = make_tuple(std::move(values));
  } else if (!values.empty()) {
    fail("'{}' has too many arguments", macro.name());
  }

  Frame* const caller_frame = std::exchange(frame_, &frame);
  const std::size_t mark = out_.size();
  enter(macro[count]);
  for (const std::size_t i : missing) frame.slots[i] = evaluate(macro[i][0]);
  execute_body(macro[count]);
  open_scopes_.pop_back();
  frame_ = caller_frame;
  return cut(mark);
}

}  // namespace lockstep::jinja
