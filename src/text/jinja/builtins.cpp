#include "builtins.h"

#include <algorithm>

namespace lockstep::jinja {

const Value& Arguments::operator[](std::size_t i) const {
  static const Value none;
  return i < values.size() ? values[i] : none;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  while (!text.empty()) {
    found.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(text.size(), found.back().size() + 1));
  }
  return found;
}

Builtin::Builtin(std::string_view signature, Function function)
    : parameters_(words(signature)), variadic_(signature.ends_with('*')), function_(function) {
  name_ = parameters_.front();
  parameters_.erase(parameters_.begin());
  for (std::string_view& parameter : parameters_) {
    required_ += parameter.ends_with('?') ? 0 : 1;
    parameter = parameter.substr(0, parameter.find('?'));
  }
}

Value Builtin::operator()(const Value& self, Arguments arguments) const {
  if (!function_) fail("'{}' is not supported", name_);
  if (variadic_) return function_(self, arguments);
  auto& [values, keywords, gaps] = arguments;
  if (values.size() > parameters_.size()) fail("'{}' has too many arguments", name_);
  for (auto& [key, value] : keywords) {
    const std::size_t place = std::ranges::find(parameters_, key) - parameters_.begin();
    if (place == parameters_.size() || key == "_" || arguments.has(place)) {
      fail("'{}' did not expect the argument '{}'", name_, key);
    }
    for (; values.size() <= place; values.emplace_back()) gaps |= 1U << values.size();
    values[place] = std::move(value);
    gaps &= ~(1U << place);
  }
  for (std::size_t i = 0; i < required_; ++i) {
    if (!arguments.has(i)) fail("'{}' has too few arguments", name_);
  }
  return function_(self, arguments);
}

const Builtin* find_builtin(const Builtins& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(scalar_filters(), name);
  return filter ? filter : find_builtin(sequence_filters(), name);
}

}  // namespace lockstep::jinja
