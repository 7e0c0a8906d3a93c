#pragma once

#include "cli/html.h"

namespace tilewright::cli {

inline Html page_style() {
  return Html(R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2230; --soft: #5c6678;
  --line: #e1e5ec; --ours: #1f62d0; --default: #8a93a3; --vendor: #c76a00; --good: #13794a;
  --bad: #c2302e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151c; --card: #1a202a; --ink: #e5e9f0; --soft: #9aa4b5; --line: #2d3543;
    --ours: #6ba3ff; --default: #7c8697; --vendor: #f0a040; --good: #55c790; --bad: #ff7b76; }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); overflow-wrap: anywhere;
  font: 14px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
main { max-width: 1180px; margin: auto; padding: 28px 16px 60px; }
h1 { margin: 0; font-size: 26px; }
h2 { margin: 0 0 4px; font-size: 17px; }
h3 { margin: 18px 0 8px; font-size: 12px; letter-spacing: .05em; text-transform: uppercase;
  color: var(--soft); }
p { margin: 4px 0; }
a { color: inherit; text-decoration: none; }
a:hover { color: var(--ours); }
code, pre { font-family: ui-monospace, "DejaVu Sans Mono", monospace; font-size: .9em; }
pre { margin: 6px 0 10px; padding: 12px; max-height: 540px; overflow: auto; border-radius: 6px;
  background: var(--page); }
section, .tiles div { background: var(--card); border: 1px solid var(--line); border-radius: 10px; }
section { margin-top: 18px; padding: 20px 22px; }
summary { padding: 3px 0; cursor: pointer; color: var(--ours); }
.soft { color: var(--soft); }
.good { color: var(--good); font-weight: 600; }
.bad { color: var(--bad); font-weight: 600; }
.number { display: inline-block; min-width: 22px; margin-right: 8px; padding: 0 4px;
  border-radius: 11px; background: var(--ours); color: var(--card); text-align: center;
  font: 600 12px/22px system-ui, sans-serif; vertical-align: 2px; }
.tiles { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 18px; }
.tiles div { flex: 1 1 150px; padding: 12px 16px; color: var(--soft); }
.tiles b { display: block; font-size: 24px; color: var(--ink); }
.wide { overflow-x: auto; }
.wide svg { min-width: 760px; }
.wide table { min-width: 920px; }
table { width: 100%; border-collapse: collapse; }
th { font-size: 12px; color: var(--soft); }
th, td { padding: 6px 0 6px 14px; border-bottom: 1px solid var(--line); text-align: right;
  white-space: nowrap; vertical-align: baseline; }
tr:last-child td { border: 0; }
th:first-child, td:first-child { padding-left: 0; }
.text { width: 99%; text-align: left; white-space: normal; }
.columns { display: grid; gap: 0 36px;
  grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)); }
.bars { display: grid; grid-template-columns: fit-content(40%) 1fr auto; gap: 5px 12px;
  align-items: center; margin-bottom: 10px; }
.bars i { height: 13px; border-radius: 3px; background: var(--tone); }
.bars b { font-weight: 400; text-align: right; white-space: nowrap; }
.ours { --tone: var(--ours); }
.default { --tone: var(--default); }
.vendor { --tone: var(--vendor); }
.failed { --tone: var(--bad); }
.key { font-size: 12px; color: var(--soft); }
.key i { display: inline-block; width: 14px; margin: 0 5px 3px 12px;
  border-top: 2px solid var(--tone); }
.chips { display: flex; flex-wrap: wrap; gap: 5px; margin: 6px 0; }
.chips code { padding: 1px 7px; border-radius: 5px; background: var(--page); }
svg { display: block; width: 100%; }
svg text { font-size: 11px; fill: var(--soft); }
svg path { fill: none; }
.grid { stroke: var(--line); }
.axis { stroke: var(--default); }
.trial { fill: var(--ours); opacity: .45; }
.best { stroke: var(--ours); stroke-width: 2; stroke-linecap: round; }
.level { stroke: var(--tone); stroke-width: 1.5; stroke-dasharray: 5 4; }
path.failed { stroke: var(--tone); stroke-width: 2; }
.roof { stroke: var(--ink); stroke-width: 1.5; }
.point circle { fill: var(--ours); stroke: var(--card); }
.point text { font-size: 10px; font-weight: 600; fill: var(--card); }
)");
}

}  // namespace tilewright::cli
