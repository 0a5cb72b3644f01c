#include "wildcards.h"

#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <deque>
#include <memory>
#include <set>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

using Matches = std::vector<std::string>;

/// While it lives, `?` and `[...]` match a character on this thread, not a byte.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    ::uselocale(previous_);
    if (utf8_ != nullptr) ::freelocale(utf8_);
  }

 private:
  locale_t utf8_ = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = ::uselocale(utf8_);
};

/// Sorted here, by bytes: glob's own order depends on the locale.
Matches sorted_glob(const std::string& pattern, bool skip_unreadable = false) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, ::globfree);
  const auto is_fatal = [](const char* /*path*/, int error) {
    return static_cast<int>(error != ENOENT && error != ELOOP);
  };
  const int status = ::glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE,
                            skip_unreadable ? nullptr : +is_fatal, &found);
  if (status == GLOB_ABORTED) throw InputError("a folder of {} cannot be read", pattern);
  if (status != 0) return {};
  Matches names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(names);
  return names;
}

/// The `roots` and all visible folders below them, each empty or ending in a slash. A folder is
/// listed once, however many links lead to it, and under its own name if that is among them.
Matches folders_below(const Matches& roots) {
  std::deque<std::string> waiting;
  const auto add = [&](const std::string& folder) {
    std::error_code ignored;
    if (!folder.empty() && fs::is_symlink(fs::path(folder).parent_path(), ignored)) {
      waiting.push_back(folder);
    } else {
      waiting.push_front(folder);
    }
  };
  std::ranges::for_each(roots, add);
  Matches folders;
  std::set<fs::path> seen;
  while (!waiting.empty()) {
    const std::string folder = std::move(waiting.front());
    waiting.pop_front();
    std::error_code error;
    const fs::path real = fs::canonical(folder + ".", error);
    if (error || !fs::is_directory(real, error) || !seen.insert(real).second) continue;
    folders.push_back(folder);
    std::ranges::for_each(sorted_glob(glob_escaped(folder) + "*/"), add);
  }
  return folders;
}

void add_matches(const std::string& pattern, std::set<std::string>& names) {
  const std::size_t stars = pattern.find("**");
  if (stars == std::string::npos) {
    std::ranges::move(sorted_glob(pattern), std::inserter(names, names.end()));
    return;
  }
  const std::string above = pattern.substr(0, stars);
  const std::string below = stars + 2 == pattern.size() ? "/*" : pattern.substr(stars + 2);
  if (!(above.empty() || above.ends_with('/')) || !below.starts_with('/')) {
    throw InputError("in {}, ** must stand alone between slashes, as in 'data/**/*.txt'", pattern);
  }
  for (const std::string& folder :
       folders_below(above.empty() ? Matches{""} : sorted_glob(above))) {
    add_matches(glob_escaped(folder) + below.substr(1), names);
  }
}

Matches matches_at_any_depth(const std::string& pattern) {
  const Utf8Locale locale;
  std::set<std::string> names;
  add_matches(pattern, names);
  return {names.begin(), names.end()};
}

}  // namespace

std::string glob_escaped(std::string_view path) {
  std::string pattern;
  for (const char c : path) {
    if (std::string_view("*?[]{}\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::vector<fs::path> glob_files(const std::string& pattern, DataRules rules) {
  // Version 1 read `**` as `*`, matched bytes, and passed over what it could not open.
  const bool old = rules == DataRules::kVersion1;
  std::vector<fs::path> files;
  for (const std::string& name : old ? sorted_glob(pattern, true) : matches_at_any_depth(pattern)) {
    std::error_code error;
    if (fs::is_regular_file(name, error)) files.emplace_back(name);
    if (error && !old) {
      throw InputError("cannot open {}, which {} matches: {}", name, pattern, error.message());
    }
  }
  return files;
}

}  // namespace lockstep::data
