"use strict";
// Renders the line-by-variable grid of an audit. `page.js` defines `createElement`.

// The value classes in order of decreasing severity, each with the symbol of its cells.
const AUDIT_SYMBOLS = { wrong: "✕", stale: "↺", missing: "?", optimized_out: "○", match: "✓", indeterminate: "·" };
const AUDIT_HINT = "Select or hover over a cell to display its values.";

const listAuditClasses = (counts) => Object.keys(AUDIT_SYMBOLS).filter((name) => counts[name] > 0);
const formatAuditCounts = (counts) => listAuditClasses(counts).map((name) => `${counts[name]} ${name}`).join(", ") || "no values";
const createAuditSymbol = (tag, name) => createElement(tag, { className: `audit-cell audit-${name}` }, AUDIT_SYMBOLS[name]);

function renderAudit(audit) {
  const legendItems = Object.keys(AUDIT_SYMBOLS).flatMap((name) => [createAuditSymbol("i", name), name]);
  const descriptions = [`reference: ${audit.reference}`, ...audit.coverage];
  const hasDefect = (result) => result.counts.wrong + result.counts.stale > 0 || result.lines.some((line) => line.differences);
  const functions = [...audit.functions].sort((left, right) => hasDefect(right) - hasDefect(left));
  return [
    ...descriptions.map((text) => createElement("p", { className: "metadata audit-coverage" }, text)),
    createElement("p", { className: "legend" }, ...legendItems),
    ...functions.map(renderAuditFunction),
  ];
}

function renderAuditFunction(result) {
  const variables = [...new Set(result.lines.flatMap((line) => (line.cells ?? []).map((cell) => cell.variable)))];
  const description = createElement("p", { className: "metadata audit-description" }, AUDIT_HINT);
  const headings = variables.map((name) => createElement("th", { scope: "col" }, createElement("span", {}, name)));
  const headingRow = createElement("tr", {}, createElement("th", { scope: "col" }, result.file), ...headings, createElement("td", {}));
  const rows = result.lines.flatMap((line) => renderAuditLine(line, variables, description));
  const table = createElement("table", {}, createElement("thead", {}, headingRow), createElement("tbody", {}, ...rows));
  const counts = createElement("small", {}, formatAuditCounts(result.counts));
  const summary = createElement("summary", {}, `${result.side} ${result.name} `, counts);
  return createElement("details", { open: true }, summary, createElement("div", { className: "audit-grid" }, table), description);
}

// Returns the row of `line`, followed by one row for each difference in the line's stops.
function renderAuditLine(line, variables, description) {
  const source = createElement("th", { scope: "row", title: line.text }, createElement("span", {}, `${line.line}`), line.text);
  const row = createElement("tr", {}, source);
  for (const variable of variables) {
    const cell = line.cells?.find((candidate) => candidate.variable === variable);
    const [name] = cell ? listAuditClasses(cell.counts) : [];
    if (!name) {
      row.append(createElement("td", {}));
      continue;
    }
    const button = createAuditSymbol("button", name);
    button.title = `${variable} on line ${line.line}: ${formatAuditCounts(cell.counts)}${cell.example ? `\n${cell.example}` : ""}`;
    button.onpointerenter = button.onfocus = () => {
      description.textContent = button.title;
    };
    row.append(createElement("td", {}, button));
  }
  row.append(createElement("td", {}));
  const renderDifference = (text) =>
    createElement("tr", {}, createElement("td", { colSpan: variables.length + 2, className: "audit-difference" }, text));
  return [row, ...(line.differences ?? []).map(renderDifference)];
}
