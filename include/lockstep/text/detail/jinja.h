#pragma once

#include <bit>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/base/error.h"

// Jinja 3.1, set up as transformers sets it up for chat templates.
namespace lockstep::jinja {

/// A Python type. Only templates make kMarkup and those after kDict.
enum class Kind : std::uint8_t {
  kNone,
  kBool,
  kInt,
  kFloat,
  kBigInt,  // Beyond 64 bits. It is kept as digits, which print but do not compute.
  kString,
  kMarkup,
  kList,
  kDict,
  kTuple,
  kRange,
  kKeys,
  kValues,
  kItems,
  kUndefined,
  kNamespace,
  kGenerator,
  kLoop,
  kMacro,
  kFunction,
};

/// Immutable, cheap to copy, and safe to share between threads.
class Value {
 public:
  using List = std::vector<Value>;
  using Dict = std::vector<std::pair<std::string, Value>>;  // In insertion order.

  Value() = default;  // None
  explicit Value(bool flag) : kind_(Kind::kBool), bits_(flag ? 1 : 0) {}
  explicit Value(std::int64_t number) : kind_(Kind::kInt), bits_(number) {}
  explicit Value(double number) : kind_(Kind::kFloat), bits_(std::bit_cast<std::int64_t>(number)) {}
  /// Throws InputError unless the text is UTF-8. So does a dict for its keys.
  explicit Value(std::string text);
  explicit Value(std::string_view text) : Value(std::string(text)) {}
  explicit Value(const char* text) : Value(std::string(text)) {}
  explicit Value(List items);
  /// The keys must differ.
  explicit Value(Dict entries);

  /// As Python's json.loads. Empty for broken or too deeply nested JSON, and for a lone surrogate
  /// or a float that overflows.
  static std::optional<Value> parse_json(std::string_view text);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_none() const { return kind_ == Kind::kNone; }
  // Null unless the value is of that type.
  [[nodiscard]] const std::string* string() const {
    return kind_ == Kind::kString || kind_ == Kind::kMarkup ? &as<std::string>() : nullptr;
  }
  [[nodiscard]] const List* list() const { return kind_ == Kind::kList ? &as<List>() : nullptr; }
  [[nodiscard]] const Dict* dict() const { return kind_ == Kind::kDict ? &as<Dict>() : nullptr; }
  /// Null unless this is a dict with that key.
  [[nodiscard]] const Value* find(std::string_view key) const;
  [[nodiscard]] bool truthy() const;
  /// As transformers' tojson with its defaults.
  [[nodiscard]] std::string to_json() const;

  // The rest is for the engine, which checks the kind first.
  Value(Kind kind, std::shared_ptr<void> data, int depth);
  [[nodiscard]] std::int64_t integer() const { return bits_; }
  [[nodiscard]] double real() const {
    return kind_ == Kind::kFloat ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
  }
  template <class T>
  [[nodiscard]] const T& as() const {
    return state<T>();
  }
  /// A namespace, a generator or a loop: these change, and belong to one render.
  template <class T>
  [[nodiscard]] T& state() const {
    return *static_cast<T*>(data_.get());
  }
  [[nodiscard]] const void* identity() const { return data_.get(); }
  /// How many containers are nested in this value.
  [[nodiscard]] int depth() const { return depth_; }
  /// The same data as another type.
  [[nodiscard]] Value with_kind(Kind kind) const { return {kind, depth_, bits_, data_}; }
  /// A copy that does not own the data, so that threads do not contend for its reference count.
  [[nodiscard]] Value borrowed() const {
    return {kind_, depth_, bits_, std::shared_ptr<void>(std::shared_ptr<void>(), data_.get())};
  }
  /// A copy of one of this container's items, which is borrowed if the container is.
  [[nodiscard]] Value share(const Value& item) const {
    return data_.use_count() == 0 ? item.borrowed() : item;
  }

 private:
  Value(Kind kind, int depth, std::int64_t bits, std::shared_ptr<void> data)
      : kind_(kind), depth_(depth), bits_(bits), data_(std::move(data)) {}

  Kind kind_ = Kind::kNone;
  int depth_ = 0;
  std::int64_t bits_ = 0;
  std::shared_ptr<void> data_;
};

/// what() is "NAME, line N: cause".
class TemplateError : public InputError {
 public:
  TemplateError(std::string_view name, int line, std::string_view cause, bool raised)
      : InputError("{}, line {}: {}", name, line, cause), raised_(raised) {}

  /// Whether the template called raise_exception.
  [[nodiscard]] bool raised() const { return raised_; }

 private:
  bool raised_;
};

/// What one render may use.
struct Limits {
  /// A step is an operation, an item of a list, or a stretch of a string.
  std::int64_t steps = 200'000'000;
  /// Of the output, and of any one string or list.
  std::size_t value_bytes = std::size_t{64} << 20U;
  /// Of all the values that exist at one time, apart from the inputs.
  std::size_t memory_bytes = std::size_t{512} << 20U;
};

struct Program;

/// Immutable and cheap to copy.
class Template {
 public:
  /// Throws TemplateError, with the line, for a syntax error or anything unsupported.
  Template(std::string_view source, std::string name);

  /// Thread-safe. Of equal names in `variables` the last wins. `now` is what strftime_now formats,
  /// in the C locale. Throws TemplateError.
  [[nodiscard]] std::string render(const Value::Dict& variables, const std::tm& now,
                                   const Limits& limits = {}) const;
  /// Whether it mentions strftime_now.
  [[nodiscard]] bool uses_date() const;

 private:
  std::string name_;
  std::shared_ptr<const Program> program_;
};

}  // namespace lockstep::jinja
