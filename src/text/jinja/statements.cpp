#include <algorithm>

#include "iteration.h"
#include "printing.h"
#include "renderer.h"

namespace lockstep::jinja {

Renderer::Renderer(const std::tm& now, const Limits& limits) {
  sandbox = {.limits = limits, .now = &now, .pinned = &pinned_};
}

Renderer::~Renderer() {
  for (const Value& space : pinned_) space.state<Namespace>().fields.clear();
  pinned_.clear();
  captured_ = {};
  sandbox = {.line = sandbox.line};
}

std::string Renderer::run(const Program& program, const Dict& variables) {
  globals_.reserve(program.globals.size());
  for (const auto& [name, usual] : program.globals) {
    const auto given =
        std::ranges::find(variables.rbegin(), variables.rend(), name, &Dict::value_type::first);
    globals_.push_back((given == variables.rend() ? usual : given->second).borrowed());
  }
  Frame frame(*program.root, nullptr);
  frame_ = &frame;
  open_scopes_.reserve(16);
  out_.reserve(512);
  execute_scope(*program.root);
  frame_ = nullptr;
  return std::move(out_);
}

Value Renderer::cut(std::size_t mark) {
  Value text(out_.substr(mark));
  out_.resize(mark);
  return text;
}

void Renderer::enter(const Node& scope) {
  spend(1 + scope.initializers.size());
  open_scopes_.push_back(sandbox.steps);
  for (const auto& [slot, name, source] : scope.initializers) {
    frame_->slots[slot] = source ? variable(*source) : undefined(name.borrowed());
  }
}

Renderer::Flow Renderer::execute_body(const Node& body) {
  for (const Node* statement : body.children) {
    if (const Flow flow = execute(*statement); flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Renderer::Flow Renderer::execute_scope(const Node& body) {
  enter(body);
  const Flow flow = execute_body(body);
  open_scopes_.pop_back();
  return flow;
}

Renderer::Flow Renderer::execute(const Node& node) {
  sandbox.line = node.line;
  const Descent descent;
  const std::size_t count = node.children.size();
  switch (node.op) {
    case Op::kIf:
      for (std::size_t i = 0; i < count; i += 2) {
        if (i + 1 == count) return execute_body(node[i]);
        if (evaluate(node[i]).truthy()) return execute_body(node[i + 1]);
      }
      break;
    case Op::kFor:
      return execute_for(node);
    case Op::kSet:
      assign(node[0], evaluate(node[1]));
      break;
    case Op::kCapture:
      return execute_capture(node);
    case Op::kCallBlock:
      append(out_, require_string(evaluate(node[0])));
      break;
    case Op::kWith:
      for (std::size_t i = 1; i < count; i += 2) assign(node[i - 1], evaluate(node[i]));
      return execute_scope(node[count - 1]);
    case Op::kBreak:
      return Flow::kBreak;
    case Op::kContinue:
      return Flow::kContinue;
    case Op::kLiteral:
      append_str(out_, node.value);
      break;
    case Op::kConcat:
      execute_body(node);
      break;
    case Op::kAdd:
      if (const auto sum = print_sum(node)) append_str(out_, *sum);
      break;
    default:
      append_str(out_, evaluate(node));
  }
  return Flow::kNext;
}

void Renderer::assign(const Node& target, Value value) {
  if (target.op == Op::kStore) {
    variable(target.address) = std::move(value);
  } else if (target.op == Op::kStoreField) {
    const Value space = evaluate(target[0]);
    if (!is(space, Kind::kNamespace)) fail_type("assign to an attribute of", space);
    set_field(space, target.name(), std::move(value));
  } else {
    const Descent descent;
    const Value items = collect(value);
    if (length(items) != target.children.size()) {
      fail("cannot unpack {} values into {}", length(items), target.children.size());
    }
    spend(length(items));
    for (std::size_t i = 0; i < length(items); ++i)
      assign(target[i], items.share((*items.list())[i]));
  }
}

Value Renderer::filter_items(const Node& filter, const Value& iterable) {
  // Reading ahead runs this from wherever `loop` has been passed to.
  return generate(iterable, [this, &filter, home = frame_](const Value& item) {
    Frame* const reader = std::exchange(frame_, home);
    assign(filter[0], item);
    const bool keep = evaluate(filter[1]).truthy();
    frame_ = reader;
    return keep;
  });
}

Renderer::Flow Renderer::execute_for(const Node& node) {
  Value iterable = evaluate(node[1]);
  if (node.children[4]) iterable = filter_items(node[4], iterable);
  const Value shared = make_value(Kind::kLoop, Loop(iterable), iterable.depth() + 1);
  // Also after an error, since an item could refer to the loop.
  const auto finish = [](Loop* loop) { loop->finish(); };
  std::unique_ptr<Loop, decltype(finish)> loop(&Loop::of(shared));
  if (node.address.slot >= 0) variable(node.address) = shared;
  // Jinja runs the else unless some pass has reached the end of the body.
  bool completed = false;
  for (Flow flow = Flow::kNext; flow != Flow::kBreak && loop->advance();) {
    sandbox.line = node.line;
    assign(node[0], loop->current());
    flow = execute_scope(node[2]);
    completed = completed || flow == Flow::kNext;
  }
  loop.reset();
  return completed || !node.children[3] ? Flow::kNext : execute_scope(node[3]);
}

Renderer::Flow Renderer::execute_capture(const Node& node) {
  const std::size_t mark = out_.size();
  const Flow flow = execute_scope(node[1]);
  captured_ = cut(mark);
  if (flow != Flow::kNext) return flow;
  Value value = evaluate(node[2]);
  if (node.children[0]) {
    assign(node[0], std::move(value));
  } else {
    append(out_, require_string(value));
  }
  return flow;
}

}  // namespace lockstep::jinja
