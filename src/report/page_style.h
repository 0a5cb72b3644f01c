#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep {

/// The number of CSS classes `a0`, `a1`, ..., one for each activity.
inline constexpr std::size_t kActivityColours = 9;
/// Likewise `r0`, `r1`, ..., for the runs of a comparison.
inline constexpr std::size_t kRunColours = 8;

/// Holds no quote or angle bracket, so escaping leaves it as it is.
inline constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #fff; --panel: #f5f6f8; --ink: #1c2128; --soft: #59636e;
  --rule: #e2e5e9; --training: #1f6fc5; --validation: #d4620b; --best: #1a7f47; --bad: #cf222e }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --panel: #1e232a; --ink: #e4e8ed; --soft: #9ba5b1; --rule: #2f363f;
    --training: #62a8f5; --validation: #f5a04f; --best: #56cf8a; --bad: #ff7b72 }
}
* { box-sizing: border-box }
body { max-width: 1120px; margin: 0 auto; padding: 24px 16px 48px; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere;
  font-variant-numeric: tabular-nums }
h1 { margin: 0; font-size: clamp(19px, 4vw, 24px); line-height: 1.25 }
h2 { margin: 32px 0 14px; padding-bottom: 6px; border-bottom: 1px solid var(--rule); font-size: 18px }
h3 { margin: 0; font-size: 15px }
p { margin: 6px 0 }
a { color: var(--bad) }
header p, .note, dt, small, figcaption span { color: var(--soft) }
header b, figcaption b { color: var(--ink) }
.note, dt, small, figcaption span { font-size: 13px }
dl { display: flex; flex-wrap: wrap; gap: 8px; margin: 16px 0 0 }
dl div { min-width: min(170px, 50% - 4px); padding: 8px 12px; border-radius: 6px; background: var(--panel) }
dd { margin: 0; font-size: 20px; font-weight: 600 }
pre { margin: 0; padding: 12px; border-radius: 6px; background: var(--panel); overflow-x: auto }
pre, .sample, li { font: 13px/1.5 ui-monospace, monospace }
details { margin: 8px 0 }
summary { padding: 3px 0; cursor: pointer }
ul { margin: 0; padding: 0; max-height: 420px; overflow-y: auto; list-style: none }
li, .sample { margin: 6px 0; padding: 8px 12px; background: var(--panel); white-space: pre-wrap }
li { border-left: 3px solid var(--bad) }
.sample { border-radius: 6px }
.sample b { color: var(--training) }

.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(310px, 100%), 1fr)); gap: 16px 28px }
figure { margin: 0; min-width: 0 }
figure.wide { grid-column: 1 / -1 }
figcaption { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 14px }
figcaption h3 { margin-right: auto }
figcaption div { display: flex; flex-wrap: wrap; gap: 0 14px }
figcaption i, th i { display: inline-block; width: 14px; height: 3px; margin: 0 5px 3px 0; background: var(--line) }
.note { margin: 0 }
.frame { height: 214px; padding: 24px 14px 40px }
.wide .frame { height: clamp(240px, 30vw, 320px) }
svg { display: block; width: 100%; height: 100%; overflow: visible }
text { fill: var(--soft); font-size: 12px }
text.x, text.unit { text-anchor: middle }
text.y { text-anchor: end }
text.best { fill: var(--best); font-weight: 600 }
line { shape-rendering: crispEdges }
line.grid { stroke: var(--rule) }
line.axis { stroke: var(--soft) }
line.best { stroke: var(--best); stroke-dasharray: 4 3 }
line.gap { stroke: var(--bad); stroke-width: 2 }
.training { --line: var(--training) }
.validation { --line: var(--validation) }
path { fill: none; stroke: var(--line); stroke-width: 1.75; stroke-linejoin: round;
  stroke-linecap: round; vector-effect: non-scaling-stroke }
path.extremes { stroke-width: 1.25; opacity: .5 }
circle.dot { fill: var(--line) }
circle.best { fill: transparent; stroke: var(--best); stroke-width: 2 }

.legend { columns: 260px; column-gap: 48px; margin: 4px 0 14px; font-size: 14px; line-height: 1.6 }
.legend div { display: flex; align-items: baseline; gap: 7px; break-inside: avoid }
.legend i { flex: none; width: 11px; height: 11px; border-radius: 2px }
.legend small { margin-left: auto; white-space: nowrap }
.legend b { flex: none; width: 52px; text-align: right }
.rank { margin: 8px 0 }
.rank p { display: flex; align-items: baseline; gap: 0 8px; margin: 0 0 2px; font-size: 14px }
.rank b, .rank p span { flex: none }
.rank p span { margin-left: auto }
@media (max-width: 520px) { .rank p { flex-wrap: wrap } .rank small { order: 1; width: 100% } }
.bar { display: flex; height: 22px; overflow: hidden; border-radius: 3px; background: var(--panel) }
.bar span { overflow: hidden; color: #111; font-size: 12px; line-height: 22px; text-align: center;
  white-space: nowrap; box-shadow: -1px 0 var(--page) }
.a0 { background: #e9c64b } .a1 { background: #9ccdf2 } .a2 { background: #5b9be0 }
.a3 { background: #ee8172 } .a4 { background: #63c29a } .a5 { background: #c4a0e3 }
.a6 { background: #c9a27e } .a7 { background: #b4bac2 } .a8 { background: #f3b8d2 }
.scroll { max-height: 560px; overflow: auto }
table { width: 100%; border-collapse: collapse; font-size: 13px; white-space: nowrap }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); text-align: right }
table.compact { width: auto }
table.compact th, table.compact td { padding: 4px 14px }
thead th { position: sticky; top: 0; background: var(--page) }

.r0 { --line: var(--training) } .r1 { --line: var(--validation) } .r2 { --line: #1f9e77 }
.r3 { --line: #cc5fa8 } .r4 { --line: #8d6fdb } .r5 { --line: #b39700 } .r6 { --line: #2ab0cf }
.r7 { --line: var(--soft) }
.dashed path { stroke-dasharray: 6 5 }
.dashed i { background: linear-gradient(90deg, var(--line) 38%, transparent 0 62%, var(--line) 0) }
#table { margin-top: 16px }
#table .scroll { max-height: none }
.runs { width: auto; min-width: min(100%, 560px) }
.runs td, .runs thead th { min-width: 110px; max-width: 320px; padding-left: 20px; white-space: normal }
.runs tbody th { text-align: left; font-weight: 400; color: var(--soft) }
.runs tbody th.section { padding: 16px 8px 4px; font-size: 15px; font-weight: 600; color: var(--ink) }
.runs td.best { color: var(--best); font-weight: 700 }
)css";

}  // namespace lockstep
