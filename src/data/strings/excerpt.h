#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lockstep::data {

/// The text in quotes, shortened to fit a message.
std::string excerpt(std::string_view text);

/// The first few texts, each as an excerpt.
std::string excerpts(std::span<const std::string> texts);

}  // namespace lockstep::data
