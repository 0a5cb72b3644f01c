#pragma once

#include <deque>

#include "builtins.h"

namespace lockstep::jinja {

/// The comments list a node's children. One with a `?` may be null.
enum class Op : std::uint8_t {
  // Expressions. As a statement, an expression prints its value.
  kLiteral,
  kName,
  kList,         // items...
  kTuple,        // items...
  kDict,         // key, value, ...
  kAttribute,    // object
  kItem,         // object, key
  kSlice,        // object, start?, stop?, step?
  kCall,         // function, arguments...
  kFilter,       // subject, arguments...
  kTest,         // subject, arguments...
  kNot,          // operand
  kAnd,          // operands...
  kOr,           // operands...
  kConditional,  // value, condition, otherwise?
  kSign,         // operand; the value is 1 or -1
  kAdd,          // operands...
  kConcat,       // operands...
  kArithmetic,   // left, right
  kCompare,      // left, kOperand...
  kOperand,      // right
  kMacro,        // kParameter..., body
  kCaptured,     // What the body of a kCapture printed.
  // Arguments that are not positional.
  kKeyword,     // value
  kStar,        // values
  kDoubleStar,  // values
  // Targets, along with kTuple.
  kStore,
  kStoreField,  // namespace
  kParameter,   // default?
  // Statements.
  kBody,        // statements...
  kIf,          // condition, body, ..., and the body of an else
  kFor,         // target, iterable, body, else?, kLoopFilter?
  kLoopFilter,  // target, condition
  kSet,         // target, value
  kCapture,     // target?, body, filters; without a target it is a filter block
  kCallBlock,   // kCall
  kWith,        // target, value, ..., body
  kBreak,
  kContinue,
};

/// Where a variable is: in the frame that many macros further out, or among the globals.
struct Address {
  static constexpr int kGlobal = -1;
  int hops = kGlobal;
  int slot = -1;
};

/// A variable that is set on entering a scope: from an outer one, or else to undefined.
struct Initializer {
  int slot;
  Value name;
  std::optional<Address> source;
};

struct Node {
  Op op;
  int line;
  std::vector<Node*> children;
  Value value;  // A literal or a name.
  int height = 1;
  const Builtin* builtin = nullptr;
  std::span<const Member> members;
  Value (*arithmetic)(const Value&, const Value&) = nullptr;
  bool (*comparison)(const Value&, const Value&) = nullptr;

  // resolve_scopes fills in the rest.
  Address address;                        // Of a name, or of a for's `loop` if that is used.
  std::vector<Initializer> initializers;  // Of a body.
  int frame_size = 0;                     // Of a macro or the root.
  int caller_slot = -1, varargs_slot = -1, kwargs_slot = -1;  // Of a macro that uses them.

  const Node& operator[](std::size_t i) const { return *children[i]; }
  [[nodiscard]] const std::string& name() const { return value.as<std::string>(); }
};

struct Program {
  std::deque<Node> nodes;
  Node* root = nullptr;
  Dict globals;  // Each with the value that it has unless the caller gives one.
};

void parse(std::string_view source, Program& program);
/// Gives each variable an address, by Jinja's rules of scope.
void resolve_scopes(Program& program);

}  // namespace lockstep::jinja
