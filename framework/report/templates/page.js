// `createElement` inserts all text as text nodes, so that no text is parsed as markup.

const ROWS_PER_PAGE = 200;
const MIN_WAVE_SIZE = 32;
const MAX_WAVE_SIZE = 128;
const FILE_ORDER = ["source.txt", "transcript.txt", "output.txt", "build.txt", "replay.sh"];
const TARGET_DESCRIPTIONS = { created: "GPU target created by the debugger", attached: "GPU target attached by dbgtest" };

const getElement = (id) => document.getElementById(id);
const cases = JSON.parse(getElement("cases").textContent);
const compareNames = new Intl.Collator("en", { numeric: true }).compare;
const sortUnique = (values) => [...new Set(values)].filter((value) => value !== null).sort(compareNames);
const getColumnKey = (result) => `${result.debugger ?? ""}\n${result.device ?? ""}`;
const getVerdictClass = (result) => `verdict ${result.verdict}${result.is_failure ? " failure" : ""}`;
let maxRowCount = ROWS_PER_PAGE;
let selectedCase = null;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Returns the cases that match the filters as [name, cases] rows, with failing rows first.
function filterRows() {
  const terms = getElement("search").value.toLowerCase().split(/\s+/);
  const verdicts = [...document.querySelectorAll(".verdict-filter input:checked")].map((checkbox) => checkbox.value);
  const rows = new Map();
  for (const result of cases) {
    const isMatch =
      (verdicts.length === 0 || verdicts.includes(result.verdict)) &&
      ["debugger", "device"].every((field) => ["", result[field]].includes(getElement(field).value)) &&
      terms.every((term) => result.searchText.includes(term));
    if (!isMatch) continue;
    if (!rows.has(result.row)) rows.set(result.row, []);
    rows.get(result.row).push(result);
  }
  const hasFailure = ([, results]) => results.some((result) => result.is_failure);
  return [...rows].sort((left, right) => hasFailure(right) - hasFailure(left));
}

function renderMatrix() {
  const rows = filterRows();
  const matchingCases = rows.flatMap(([, results]) => results);
  const columns = sortUnique(matchingCases.map(getColumnKey));
  const headings = columns.map((column) => {
    const [debuggerName, device] = column.split("\n");
    return createElement("th", { scope: "col" }, debuggerName || "static", createElement("small", {}, device || "no debugger"));
  });
  const tableRows = rows.slice(0, maxRowCount).map(([name, results]) => renderRow(name, results, columns));
  getElement("matrix").replaceChildren(
    createElement("thead", {}, createElement("tr", {}, createElement("th", { scope: "col" }, "Test"), ...headings)),
    createElement("tbody", {}, ...tableRows),
  );
  getElement("show-more").hidden = rows.length <= maxRowCount;
  const truncationNote = rows.length > maxRowCount ? `; ${maxRowCount} of ${rows.length} rows are shown` : "";
  getElement("match-count").textContent = `${matchingCases.length} of ${cases.length} cases match${truncationNote}.`;
}

function renderRow(name, results, columns) {
  const row = createElement("tr", {}, createElement("th", { scope: "row" }, name));
  for (const column of columns) {
    const columnResults = results.filter((result) => getColumnKey(result) === column);
    row.append(createElement("td", {}, ...columnResults.map(createVerdictButton)));
  }
  return row;
}

function createVerdictButton(result) {
  const onclick = () => {
    location.hash = encodeURIComponent(result.name);
  };
  const className = `${getVerdictClass(result)}${result === selectedCase ? " selected" : ""}`;
  result.button = createElement("button", { className, title: result.name, onclick }, result.verdict);
  return result.button;
}

// The URL fragment identifies the selected case, so that a link to a failure can be shared.
function renderSelection() {
  selectedCase?.button?.classList.remove("selected");
  const fragment = location.hash.replaceAll("%27", "'");
  const linkedCase = cases.find((result) => `#${encodeURIComponent(result.name)}` === fragment);
  selectedCase = linkedCase ?? cases.find((result) => result.is_failure) ?? cases.find((result) => result.audit);
  selectedCase?.button?.classList.add("selected");
  const hint = createElement("p", { className: "metadata" }, "Select a verdict to display the details of the case.");
  getElement("detail").replaceChildren(...(selectedCase ? renderDetail(selectedCase) : [hint]));
  getElement("detail").scrollTop = 0;
  if (linkedCase) getElement("detail").scrollIntoView({ block: "nearest" });
  const failingLine = document.querySelector(".failing");
  if (failingLine) {
    const listing = failingLine.parentNode;
    listing.scrollTop = failingLine.offsetTop - listing.clientHeight / 2;
  }
}

function renderDetail(result) {
  const verdict = createElement("span", { className: getVerdictClass(result) }, result.verdict);
  const metadata = [];
  if (result.stage) metadata.push(`stage ${result.stage}`);
  metadata.push(`${result.seconds.toFixed(2)}s`);
  if (result.target) metadata.push(TARGET_DESCRIPTIONS[result.target]);
  if (result.omissions) metadata.push(result.omissions);
  const elements = [
    createElement("h2", {}, verdict, " ", result.name),
    createElement("p", { className: "metadata" }, metadata.join(" · ")),
  ];
  if (result.explanation) {
    elements.push(createElement("pre", { className: "explanation" }, result.explanation));
  }
  if (result.audit) elements.push(...renderAudit(result.audit));
  if (result.lanes) elements.push(renderLaneGrid(result.lanes));
  const files = [...(result.files ?? [])];
  files.sort((left, right) => getFileRank(left) - getFileRank(right));
  for (const file of files) elements.push(renderAttachment(file));
  return elements;
}

// Returns the sort key of `file`. A file that is not in `FILE_ORDER` sorts last.
function getFileRank(file) {
  const index = FILE_ORDER.indexOf(file.name);
  return index === -1 ? FILE_ORDER.length : index;
}

function renderLaneGrid({ caption, waves }) {
  const laneDescription = createElement("p", { className: "metadata lane-description" }, "Hover over a lane to display the lane's result.");
  let columnCount = MIN_WAVE_SIZE;
  for (const wave of waves) {
    for (const [index] of wave.lanes) columnCount = Math.max(columnCount, index + 1);
  }
  columnCount = Math.min(columnCount, MAX_WAVE_SIZE);
  const rows = waves.flatMap((wave) => {
    const row = createElement("div", { className: "wave" });
    row.style.gridTemplateColumns = `repeat(${columnCount}, minmax(0, 14px))`;
    for (const [index, outcome, description] of wave.lanes) {
      const title = `${wave.name} lane ${index}, ${description}`;
      const lane = createElement("i", { className: `lane ${outcome}`, title });
      lane.onpointerenter = () => {
        laneDescription.textContent = title;
      };
      lane.style.gridColumn = Math.min(index + 1, columnCount);
      row.append(lane);
    }
    return [createElement("span", {}, wave.name), row];
  });
  const legendItems = ["pass", "fail", "missing"].flatMap((outcome) => [createElement("i", { className: `lane ${outcome}` }), outcome]);
  const captionElement = createElement("figcaption", {}, caption, createElement("span", { className: "legend" }, ...legendItems));
  return createElement("figure", {}, captionElement, createElement("div", { className: "waves" }, ...rows), laneDescription);
}

function renderAttachment(file) {
  const href = "./" + file.path.split("/").map(encodeURIComponent).join("/");
  const summary = createElement("summary", {}, file.name, " ", createElement("a", { href }, "open"));
  if (file.text === null) {
    return createElement("details", {}, summary, createElement("p", { className: "metadata" }, "The file is not embedded in the report."));
  }
  const truncationMarker = file.omitted_size ? `[${file.omitted_size} bytes omitted]\n` : "";
  const listing = createElement("pre", {}, truncationMarker + file.text);
  if (file.line) {
    const lines = file.text.replace(/\n$/, "").split("\n");
    listing.className = "source";
    listing.replaceChildren();
    for (const [index, line] of lines.entries()) {
      const className = index + 1 === file.line ? "failing" : "";
      listing.append(createElement("span", { className }, `${line}\n`));
    }
  }
  const isExpanded = FILE_ORDER.slice(0, 2).includes(file.name);
  const details = createElement("details", { open: isExpanded }, summary, listing);
  // The failure is at the end of a transcript.
  if (file.name.includes("transcript")) {
    details.ontoggle = () => {
      listing.scrollTop = listing.scrollHeight;
    };
  }
  return details;
}

cases.sort((left, right) => compareNames(left.row, right.row) || compareNames(left.name, right.name));
for (const result of cases) result.searchText = `${result.name}\n${result.explanation}`.toLowerCase();
for (const field of ["debugger", "device"]) {
  getElement(field).append(...sortUnique(cases.map((result) => result[field])).map((value) => new Option(value, value)));
}
getElement("start-time").textContent = new Date(getElement("start-time").dataset.seconds * 1000).toLocaleString();
getElement("filters").onsubmit = (event) => event.preventDefault();
getElement("filters").oninput = () => {
  maxRowCount = ROWS_PER_PAGE;
  renderMatrix();
};
getElement("show-more").onclick = () => {
  maxRowCount *= 2;
  renderMatrix();
};
addEventListener("hashchange", renderSelection);
renderMatrix();
renderSelection();
