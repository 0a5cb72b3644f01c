#include "page_parts.h"

#include "page_style.h"

namespace lockstep {

void add_page_head(Html& html, const std::string& title) {
  html.add(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title><style>{}</style></head>
)",
           title, kPageStyle);
}

void add_warnings(Html& html, const std::vector<std::string>& warnings) {
  if (warnings.empty()) return;
  html.add(R"(<section id="warnings"><h2>Warnings</h2><ul>)");
  for (const std::string& warning : warnings) html.add("<li>{}</li>", warning);
  html.add("</ul></section>\n");
}

}  // namespace lockstep
