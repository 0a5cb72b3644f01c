#include "pickle.h"

#include <algorithm>
#include <map>

#include "stored_tensor.h"

namespace lockstep {
namespace {

using Kind = Pickled::Kind;

/// A tensor takes about 30 opcodes.
constexpr std::size_t kMaxSteps = 4'000'000;

// clang-format off
/// Named as in Python's pickletools.
enum class Op : std::uint8_t {
  kMark = '(', kEmptyTuple = ')', kStop = '.', kBinBytes = 'B', kShortBinBytes = 'C',
  kBinFloat = 'G', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M', kNone = 'N', kBinPersId = 'Q',
  kReduce = 'R', kBinString = 'T', kShortBinString = 'U', kBinUnicode = 'X', kEmptyList = ']',
  kAppend = 'a', kBuild = 'b', kGlobal = 'c', kAppends = 'e', kBinGet = 'h', kLongBinGet = 'j',
  kBinPut = 'q', kLongBinPut = 'r', kSetItem = 's', kTuple = 't', kSetItems = 'u',
  kEmptyDict = '}', kProto = 0x80, kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87, kNewTrue = 0x88,
  kNewFalse = 0x89, kLong1 = 0x8a, kShortBinUnicode = 0x8c, kStackGlobal = 0x93, kMemoize = 0x94,
  kFrame = 0x95,
};
// clang-format on

[[noreturn]] void fail_corrupt() {
  throw FormatError("its pickle is damaged, or is not a state dictionary");
}

bool is_allowed(std::string_view module, std::string_view name) {
  if (module == "collections") return name == "OrderedDict";
  if (module == "torch._utils") {
    return name == "_rebuild_tensor" || name == "_rebuild_tensor_v2" ||
           name == "_rebuild_parameter";
  }
  return (module == "torch" || module == "torch.cuda") &&
         std::ranges::count(all_dtypes(), name, &DtypeFacts::torch_storage) > 0;
}

/// A restricted unpickler: it builds descriptions of objects and never runs code.
class Unpickler {
 public:
  Unpickler(Cursor& input, std::deque<Pickled>& objects) : input_(input), objects_(objects) {}

  const Pickled* run() {
    while (true) {
      count_steps(1);
      const auto op = input_.read<Op>();
      if (op == Op::kStop) return pop();
      if (!read_value(op) && !combine(op) && !update_state(op)) {
        throw FormatError("its pickle has instruction {:#04x}, which no state dictionary needs",
                          static_cast<int>(op));
      }
    }
  }

 private:
  // Each of these three returns false for an instruction that is not its own.
  // clang-format off
  bool read_value(Op op) {
    switch (op) {
      case Op::kNone: push({}); break;
      case Op::kBinFloat: input_.take(sizeof(double)); push({}); break;
      case Op::kNewFalse: push_integer(0); break;
      case Op::kNewTrue: push_integer(1); break;
      case Op::kBinInt1: push_integer(input_.read<std::uint8_t>()); break;
      case Op::kBinInt2: push_integer(input_.read<std::uint16_t>()); break;
      case Op::kBinInt: push_integer(input_.read<std::int32_t>()); break;
      case Op::kLong1: push_long(input_.take(input_.read<std::uint8_t>())); break;
      case Op::kShortBinBytes:
      case Op::kShortBinString:
      case Op::kShortBinUnicode: push_text(input_.read<std::uint8_t>()); break;
      case Op::kBinBytes:
      case Op::kBinString:
      case Op::kBinUnicode: push_text(input_.read<std::uint32_t>()); break;
      case Op::kEmptyList:
      case Op::kEmptyTuple: push({.kind = Kind::kSequence}); break;
      case Op::kEmptyDict: push({.kind = Kind::kDictionary}); break;
      case Op::kGlobal: read_global(); break;
      default: return false;
    }
    return true;
  }

  bool combine(Op op) {
    switch (op) {
      case Op::kTuple1: wrap(Kind::kSequence, 1); break;
      case Op::kTuple2: wrap(Kind::kSequence, 2); break;
      case Op::kTuple3: wrap(Kind::kSequence, 3); break;
      case Op::kTuple: wrap(Kind::kSequence, since_mark()); break;
      case Op::kBinPersId: wrap(Kind::kPersistentId, 1); break;
      case Op::kAppend: extend(Kind::kSequence, 1); break;
      case Op::kAppends: extend(Kind::kSequence, since_mark()); break;
      case Op::kSetItem: extend(Kind::kDictionary, 2); break;
      case Op::kSetItems: extend(Kind::kDictionary, since_mark()); break;
      case Op::kStackGlobal: pop_global(); break;
      case Op::kReduce: record_call(); break;
      // The attributes of a state dictionary, such as `_metadata`, do not matter.
      case Op::kBuild: pop(); break;
      default: return false;
    }
    return true;
  }

  bool update_state(Op op) {
    switch (op) {
      case Op::kProto: input_.take(1); break;
      case Op::kFrame: input_.take(8); break;
      case Op::kMark: marks_.push_back(stack_.size()); break;
      case Op::kMemoize: memo_put(memo_.size()); break;
      case Op::kBinPut: memo_put(input_.read<std::uint8_t>()); break;
      case Op::kLongBinPut: memo_put(input_.read<std::uint32_t>()); break;
      case Op::kBinGet: memo_get(input_.read<std::uint8_t>()); break;
      case Op::kLongBinGet: memo_get(input_.read<std::uint32_t>()); break;
      default: return false;
    }
    return true;
  }
  // clang-format on

  void count_steps(std::size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) {
      throw FormatError("its pickle has more instructions than the limit of {}", kMaxSteps);
    }
  }

  void push(Pickled object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_integer(std::int64_t value) { push({.kind = Kind::kInteger, .integer = value}); }
  void push_text(std::uint64_t size) { push({.kind = Kind::kText, .text = input_.take(size)}); }

  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(std::int64_t)) return push({});
    const bool negative = !bytes.empty() && static_cast<std::uint8_t>(bytes.back()) >= 0x80;
    std::int64_t value = negative ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&value));
    push_integer(value);
  }

  void push_global(std::string_view module, std::string_view name) {
    if (!is_allowed(module, name)) {
      throw FormatError(
          "its pickle references {:?}, which is neither a supported tensor nor a container, so it "
          "is refused; save the weights as safetensors",
          fmt::format("{:.80}.{:.80}", module, name));
    }
    push({.kind = Kind::kGlobal, .text = name});
  }

  void read_global() {
    const std::string_view module = read_line();
    push_global(module, read_line());
  }

  void pop_global() {
    const std::string_view name = pop()->as(Kind::kText).text;
    push_global(pop()->as(Kind::kText).text, name);
  }

  std::string_view read_line() {
    const std::string_view line = input_.take(input_.rest().find('\n'));
    input_.take(1);
    return line;
  }

  Pickled* top() {
    if (stack_.empty()) fail_corrupt();
    return stack_.back();
  }

  Pickled* pop() {
    Pickled* object = top();
    stack_.pop_back();
    return object;
  }

  std::vector<const Pickled*> pop(std::size_t count) {
    if (count > stack_.size()) fail_corrupt();
    std::vector<const Pickled*> items(stack_.end() - static_cast<std::ptrdiff_t>(count),
                                      stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail_corrupt();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void wrap(Kind kind, std::size_t count) { push({.kind = kind, .items = pop(count)}); }

  void extend(Kind kind, std::size_t count) {
    const auto items = pop(count);
    if (top()->kind != kind) fail_corrupt();
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void record_call() {
    const Pickled& arguments = pop()->as(Kind::kSequence);
    const Pickled& function = pop()->as(Kind::kGlobal);
    if (function.text != "OrderedDict") {
      return push({.kind = Kind::kCall, .items = {&function, &arguments}});
    }
    push({.kind = Kind::kDictionary});
    if (arguments.items.empty()) return;
    // Python 2 passes the entries as a list of pairs.
    for (const Pickled* pair : arguments.at(0).items) {
      count_steps(1);
      top()->items.insert(top()->items.end(), {&pair->at(0), &pair->at(1)});
    }
  }

  void memo_put(std::size_t slot) { memo_[slot] = top(); }

  void memo_get(std::size_t slot) {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) fail_corrupt();
    stack_.push_back(found->second);
  }

  Cursor& input_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::size_t, Pickled*> memo_;
  std::size_t steps_ = 0;
};

}  // namespace

const Pickled& Pickled::as(Kind expected) const {
  if (kind != expected) fail_corrupt();
  return *this;
}

const Pickled& Pickled::at(std::size_t index) const {
  if (index >= items.size()) fail_corrupt();
  return *items[index];
}

Pickle::Pickle(Cursor& input) : root_(Unpickler(input, objects_).run()) {}

}  // namespace lockstep
