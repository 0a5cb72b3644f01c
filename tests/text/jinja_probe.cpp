// Runs a JSON list of jobs from stdin, and prints a list of their results. A job has `json` to
// parse, or a list of `variables` and a `template` or several `templates`.

#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <thread>

#include "lockstep/text/detail/jinja.h"

namespace lockstep::jinja {
namespace {

using Json = nlohmann::json;

// Sunday, 9 March 2025, 14:05:06.
constexpr std::tm kNow{6, 5, 14, 9, 2, 125, 0, 67};

Json render_each(const Template& compiled, const Value& job) {
  Limits limits;
  if (const Value* steps = job.find("steps")) limits.steps = steps->integer();
  Json outcomes = Json::array();
  for (const Value& variables : *job.find("variables")->list()) {
    try {
      outcomes.push_back({{"text", compiled.render(*variables.dict(), kNow, limits)}});
    } catch (const TemplateError& error) {
      outcomes.push_back({{"error", error.what()}, {"raised", error.raised()}});
    }
  }
  return outcomes;
}

/// For inputs too large to send for each template, and to get back.
Json errors_of_all(const Value& job) {
  Json errors = Json::array();
  for (const Value& source : *job.find("templates")->list()) {
    for (const Json& outcome : render_each(Template(*source.string(), "test"), job)) {
      if (outcome.contains("error")) errors.push_back(outcome["error"]);
    }
  }
  return errors;
}

Json run(const Value& job) {
  if (job.find("templates")) return errors_of_all(job);
  if (const Value* text = job.find("json")) {
    const auto value = Value::parse_json(*text->string());
    return value ? Json(value->to_json()) : Json();
  }
  try {
    const Template compiled(*job.find("template")->string(), "test");
    // With `threads`, as many more render it meanwhile, and must get the same.
    std::vector<Json> others(job.find("threads") ? job.find("threads")->integer() : 0);
    std::vector<std::jthread> threads;
    threads.reserve(others.size());
    for (Json& other : others) threads.emplace_back([&] { other = render_each(compiled, job); });
    const Json outcomes = render_each(compiled, job);
    threads.clear();
    if (std::ranges::count(others, outcomes) != std::ssize(others)) throw Error("threads disagree");
    return {{"outcomes", outcomes}, {"uses_date", compiled.uses_date()}};
  } catch (const TemplateError& error) {
    return {{"refused", error.what()}};
  }
}

}  // namespace
}  // namespace lockstep::jinja

int main() try {
  std::ios::sync_with_stdio(false);
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const auto jobs = lockstep::jinja::Value::parse_json(input).value();
  auto results = nlohmann::json::array();
  for (const auto& job : *jobs.list()) results.push_back(lockstep::jinja::run(job));
  std::cout << results;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
