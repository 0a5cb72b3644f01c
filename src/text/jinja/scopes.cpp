// Jinja decides at compile time which scope each name belongs to. A scope that assigns to a name
// anywhere has its own variable throughout, so each takes two passes: declare, then resolve.

#include <map>

#include "syntax.h"

namespace lockstep::jinja {
namespace {

/// The first node in the tree that reads or assigns that name, or null.
const Node* first_mention(const Node* node, std::string_view name) {
  if (!node) return nullptr;
  const bool variable =
      node->op == Op::kName || node->op == Op::kStore || node->op == Op::kParameter;
  if (variable && node->name() == name) return node;
  for (const Node* child : node->children) {
    if (const Node* found = first_mention(child, name)) return found;
  }
  return nullptr;
}

bool reads(const Node* body, std::string_view name) {
  const Node* mention = first_mention(body, name);
  return mention && mention->op == Op::kName;
}

class Scope {
 public:
  using Globals = std::map<std::string, int, std::less<>>;

  Scope(Program& program, Globals& globals)
      : program_(program), globals_(globals), owner_(*program.root), frame_(*program.root) {}
  /// `owner` gets the initializers. The variables go in the frame of `macro`, if there is one.
  Scope(const Scope& parent, Node& owner, Node* macro = nullptr)
      : program_(parent.program_),
        globals_(parent.globals_),
        parent_(&parent),
        owner_(owner),
        frame_(macro ? *macro : parent.frame_),
        in_for_(parent.in_for_) {}

  void run() {
    declare(&owner_, false);
    resolve(&owner_, false);
  }

 private:
  [[nodiscard]] std::optional<Address> find(std::string_view name) const {
    int hops = 0;
    for (const Scope* scope = this; scope; scope = scope->parent_) {
      if (const auto found = scope->names_.find(name); found != scope->names_.end()) {
        return found->second.hops == Address::kGlobal ? found->second
                                                      : Address{hops, found->second.slot};
      }
      if (scope->parent_ && &scope->parent_->frame_ != &scope->frame_) ++hops;
    }
    return std::nullopt;
  }

  Address global(const Value& name) {
    const auto [entry, added] =
        globals_.try_emplace(*name.string(), static_cast<int>(globals_.size()));
    if (added) {
      if (entry->first == "self") fail("the variable 'self' is not supported");
      const Builtin* function = find_builtin(global_functions(), entry->first);
      program_.globals.emplace_back(
          entry->first,
          function ? make_value(Kind::kFunction, BoundFunction{function}) : undefined(name));
    }
    return {Address::kGlobal, entry->second};
  }

  int add_variable(std::string_view name) {
    names_[name] = {0, frame_.frame_size};
    return frame_.frame_size++;
  }

  void declare_parameters(const Node* target) {
    sandbox.line = target->line;
    if (target->op == Op::kStoreField) fail("only 'set' can assign to an attribute");
    if (target->op == Op::kParameter && names_.contains(target->name())) {
      fail("the parameter '{}' is repeated", target->name());
    }
    if (target->op != Op::kTuple) return void(add_variable(target->name()));
    for (const Node* item : target->children) declare_parameters(item);
  }

  /// Notes the names that this scope reads and assigns, leaving out inner scopes.
  void declare(const Node* node, bool in_branch) {
    if (!node) return;
    const auto& children = node->children;
    sandbox.line = node->line;
    switch (node->op) {
      case Op::kName:
        if (!find(node->name())) names_[node->name()] = global(node->value);
        return;
      case Op::kStore: {
        const auto own = names_.find(node->name());
        if (own != names_.end() && own->second.hops != Address::kGlobal) return;
        // What is surely assigned before it is read hides the global, even from inner scopes.
        std::optional<Address> source = find(node->name());
        if (!source && in_branch) source = global(node->value);
        return owner_.initializers.push_back({add_variable(node->name()), node->value, source});
      }
      case Op::kSet:
        declare(children[1], in_branch);
        return declare(children[0], in_branch);
      case Op::kFor:
        return declare(children[1], in_branch);
      case Op::kCapture:
        return declare(children[0] ? children[0] : children[2], in_branch);
      case Op::kWith:
        for (std::size_t i = 1; i < children.size(); i += 2) declare(children[i], in_branch);
        return;
      case Op::kMacro:
        return;
      default:
        for (const Node* child : children) declare(child, in_branch || node->op == Op::kIf);
    }
  }

  void resolve_for(Node& node) {
    Scope body(*this, *node.children[2]);
    body.in_for_ = true;
    if (reads(node.children[2], "loop")) node.address = {0, body.add_variable("loop")};
    body.declare_parameters(node.children[0]);
    body.resolve(node.children[0], false);
    body.run();
    if (Node* otherwise = node.children[3]) {
      Scope scope(*this, *otherwise);
      scope.in_for_ = true;
      scope.run();
    }
    if (Node* filter = node.children[4]) {
      Scope scope(*this, *filter);
      scope.declare_parameters(filter->children[0]);
      scope.run();
    }
  }

  void resolve_macro(Node& node) {
    Node* body = node.children.back();
    const auto parameters = std::span(node.children).first(node.children.size() - 1);
    Scope scope(*this, *body, &node);
    for (const Node* parameter : parameters) scope.declare_parameters(parameter);  // Slots 0, 1...
    for (const auto& [name, slot] : {std::pair{"caller", &node.caller_slot},
                                     {"varargs", &node.varargs_slot},
                                     {"kwargs", &node.kwargs_slot}}) {
      if (!scope.names_.contains(name) && reads(body, name)) *slot = scope.add_variable(name);
    }
    for (const Node* parameter : parameters) {
      if (parameter->name() == "caller" && !parameter->children[0] && reads(body, "caller")) {
        fail("the parameter 'caller' needs a default");
      }
      scope.declare(parameter, false);
    }
    scope.run();
    for (Node* parameter : parameters) scope.resolve(parameter, false);
  }

  /// Under a condition, Jinja reports an unknown filter or test only if it is reached.
  void resolve(Node* node, bool conditional) {
    if (!node) return;
    const auto& children = node->children;
    sandbox.line = node->line;
    switch (node->op) {
      case Op::kStore:
        if (in_for_ && node->name() == "loop") fail("cannot assign to 'loop'");
        [[fallthrough]];
      case Op::kName:
        if (!find(node->name())) fail("the filter of a set block cannot use '{}'", node->name());
        node->address = *find(node->name());
        return;
      case Op::kFor:
        resolve(children[1], conditional);
        return resolve_for(*node);
      case Op::kMacro:
        return resolve_macro(*node);
      case Op::kCapture: {
        resolve(children[0], conditional);
        Scope scope(*this, *children[1]);
        scope.run();
        return scope.resolve(children[2], false);
      }
      case Op::kWith: {
        Scope scope(*this, *children.back());
        for (std::size_t i = 1; i < children.size(); i += 2)
          scope.declare_parameters(children[i - 1]);
        for (std::size_t i = 1; i < children.size(); i += 2) {
          scope.resolve(children[i - 1], false);
          resolve(children[i], conditional);
        }
        return scope.run();
      }
      case Op::kFilter:
      case Op::kTest:
        if (node->builtin ? !node->builtin->supported() : !conditional) {
          fail("the {} '{}' is not supported", node->op == Op::kTest ? "test" : "filter",
               node->name());
        }
        [[fallthrough]];
      default:
        conditional = conditional || node->op == Op::kIf || node->op == Op::kConditional;
        for (Node* child : children) resolve(child, conditional);
    }
  }

  Program& program_;
  Globals& globals_;
  const Scope* parent_ = nullptr;
  Node& owner_;
  Node& frame_;
  bool in_for_ = false;
  std::map<std::string_view, Address> names_;
};

}  // namespace

void resolve_scopes(Program& program) {
  Scope::Globals globals;
  Scope(program, globals).run();
}

}  // namespace lockstep::jinja
