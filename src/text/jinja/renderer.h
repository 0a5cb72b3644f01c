#pragma once

#include "syntax.h"

namespace lockstep::jinja {

/// One render. It walks the tree, and has the thread's sandbox to itself while it lives.
class Renderer {
 public:
  Renderer(const std::tm& now, const Limits& limits);
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;
  ~Renderer();

  std::string run(const Program& program, const Dict& variables);

 private:
  enum class Flow { kNext, kBreak, kContinue };

  /// The variables of the template's top level, or of one call of a macro.
  struct Frame {
    Frame(const Node& owner, Frame* enclosing)
        : reservation(owner.frame_size * sizeof(Value)), slots(owner.frame_size), outer(enclosing) {
      spend_scan(slots.size());
    }
    Reservation reservation;
    List slots;
    Frame* outer;  // Where the macro was defined.
  };

  /// What a value of Kind::kMacro holds. The frame exists while the scope is open.
  struct Closure {
    const Node* macro;
    Frame* frame;
    std::size_t scope_index;
    std::int64_t scope_id;
  };

  // Statements.
  Flow execute(const Node& node);
  Flow execute_body(const Node& body);
  void enter(const Node& scope);
  Flow execute_scope(const Node& body);
  Flow execute_for(const Node& node);
  Value filter_items(const Node& filter, const Value& iterable);
  Flow execute_capture(const Node& node);
  void assign(const Node& target, Value value);
  /// Removes and returns the output after `mark`. Strings are built there, so there is one buffer.
  Value cut(std::size_t mark);

  // Expressions.
  Value& variable(Address address);
  Value evaluate(const Node& node);
  Value evaluate_or(const Node* node, Value otherwise);
  Value evaluate_container(const Node& node);
  Value evaluate_slice(const Node& node);
  bool evaluate_comparison(const Node& node);
  /// Prints a sum of plain strings, and returns any other.
  std::optional<Value> print_sum(const Node& node);

  // Calls.
  Arguments evaluate_arguments(const Node& node, Reservation& reservation);
  Value evaluate_builtin(const Node& node);
  Value evaluate_call(const Node& node);
  Value call_macro(const Closure& closure, Arguments arguments);

  List pinned_;
  List globals_;
  Frame* frame_ = nullptr;
  std::vector<std::int64_t> open_scopes_;  // A scope's id is the step at which it was entered.
  Value captured_;
  std::string out_;
};

}  // namespace lockstep::jinja
