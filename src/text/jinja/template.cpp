#include "renderer.h"

namespace lockstep::jinja {

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  auto program = std::make_shared<Program>();
  try {
    parse(source, *program);
    resolve_scopes(*program);
  } catch (const Failure& failure) {
    throw TemplateError(name_, sandbox.line, failure.what(), false);
  }
  program_ = std::move(program);
}

std::string Template::render(const Value::Dict& variables, const std::tm& now,
                             const Limits& limits) const {
  try {
    return Renderer(now, limits).run(*program_, variables);
  } catch (const Failure& failure) {
    throw TemplateError(name_, sandbox.line, failure.what(), failure.raised);
  }
}

bool Template::uses_date() const {
  return find_entry(program_->globals, "strftime_now") != nullptr;
}

}  // namespace lockstep::jinja
