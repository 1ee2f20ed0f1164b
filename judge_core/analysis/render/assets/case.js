// One case as elements. Case text enters the page only as text nodes, never as markup.

const SHIFTS = Object.fromEntries(layout.shifts);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter((child) => child != null && child !== false && child !== ""));
  return made;
}

const badge = (kind, text = kind) => kind && element("span", `badge ${kind}`, text);
const decimal = (value) => (value == null ? "" : value.toFixed(2));
const signed = (value) => (value ? (value > 0 ? "+" : "\u2212") + decimal(Math.abs(value)) : decimal(value));

// Text with the search's matches marked. `finder` has one capturing group.
function marked(text, finder) {
  if (!text) return element("span", "quiet", text === "" ? "(empty)" : "(none)");
  return finder ? text.split(finder).map((piece, at) => (at % 2 ? element("mark", "", piece) : piece)) : text;
}

// The start of a text or, where the first match comes later, the part around that.
function excerpt(text, finder) {
  const start = text && finder ? text.search(finder) - 40 : 0;
  return marked(start > 40 ? "\u2026" + text.slice(start, start + 300) : text?.slice(0, 300), finder);
}

function caseRow(found, standing, finder) {
  const cell = (name, text) => {
    const made = element("div", "excerpt", excerpt(text, finder));
    made.dataset.name = name;
    return made;
  };
  const result = [badge(standing.verdict), element("span", "figure", decimal(standing.score))];
  const change = [badge(standing.shift, SHIFTS[standing.shift]), element("span", "figure", signed(standing.change || null))];
  const summary = element(
    "summary", "case-line",
    element("div", "case-name", element("b", "", marked(found.case_id, finder)),
      found.slice_values && element("div", "quiet", marked(found.slice_values, finder))),
    element("div", "standing", layout.compared && element("div", "", change), element("div", "", result)),
    cell("Input", found.input ?? found.messages),
    lastTwo(found, standing).map(([name, text]) => cell(name, text)),
  );
  const row = element("details", "case", summary);
  summary.addEventListener("click", () => row.append(caseBody(found, finder)), { once: true });
  return row;
}

// What a row shows after its input. cases.html has the matching headings.
function lastTwo(found, standing) {
  if (layout.rivals.length) return [["A", found.output_a], ["B", found.output_b]];
  if (layout.compared) return [["Before", found.base_output], ["After", found.output]];
  return [["Output", found.output], ["Reason", tellingReason(found.marks, standing.measure)]];
}

// The chosen criterion's reason; for a whole judge or case, that of its worst criterion.
function tellingReason(marks, measure) {
  const { judge, criterion } = layout.measures[measure];
  const within = marks.filter((mark) =>
    criterion === "overall" ? judge == null || layout.measures[mark.measure].judge === judge : mark.measure === measure);
  const rank = (mark) => (mark.verdict === "fail" ? -2 : mark.verdict === "invalid" ? -1 : 0) + (mark.score ?? 1) / 2;
  return within.filter((mark) => mark.reason).sort((a, b) => rank(a) - rank(b))[0]?.reason;
}

function caseBody(found, finder) {
  const field = (name, text) => element("div", "field", element("h4", "", name), element("div", "text", marked(text, finder)));
  const optional = (name, text) => text != null && field(name, text);
  const paired = (name, before, after) =>
    layout.compared && before !== after
      ? element("div", "pair", field(`${name} before`, before), field(`${name} after`, after))
      : optional(layout.compared ? `${name} (unchanged)` : name, after);
  return element(
    "div", "case-body",
    found.base_input == null ? optional("Input", found.input) : paired("Input", found.base_input, found.input),
    paired("Output", found.base_output, found.output),
    layout.rivals.length > 0 && element("div", "pair",
      field(`A: ${layout.rivals[0]}`, found.output_a), field(`B: ${layout.rivals[1]}`, found.output_b)),
    marksTable(found.marks, finder),
    optional("Expected", found.expected),
    paired("Context", found.base_context ?? (found.same_context ? found.context : null), found.context),
    optional("Messages", readable(found.messages)),
    optional("Other columns", readable(found.metadata, layout.rivals)),
  );
}

// JSON as indented `name: value` lines, less the names shown elsewhere. JSON that was cut stays as it is.
function readable(json, shown = []) {
  const lines = (value, indent) => Object.entries(value)
    .filter(([name, item]) => item != null && (indent || !shown.includes(name)))
    .flatMap(([name, item]) =>
      typeof item === "object" ? [`${indent}${name}:`, ...lines(item, indent + "  ")] : [`${indent}${name}: ${item}`]);
  try {
    // Numbers keep their own digits, as an id may be too long for JavaScript's.
    return lines(JSON.parse(json, (_, item, read) => (typeof item === "number" ? read?.source ?? item : item)), "").join("\n") || null;
  } catch {
    return json;
  }
}

function marksTable(marks, finder) {
  const side = (mark, prefix) => {
    const [verdict, score, value, label, error, model, reason] =
      ["verdict", "score", "value", "label", "error", "model", "reason"].map((name) => mark[prefix + name]);
    const { high } = layout.measures[mark.measure];
    const rating = label !== verdict ? label : null;
    const figure = rating ?? (value != null && high > 1 ? `${+value.toFixed(2)} of ${high}` : decimal(score));
    return element("div", "",
      element("div", "rating", badge(verdict), element("span", "figure", marked(error ?? (figure || " "), finder)), element("span", "quiet", model)),
      reason && element("div", "text", marked(reason, finder)),
      mark[prefix + "detail"] && element("details", "", element("summary", "quiet", "Detail"), element("div", "text", readable(mark.detail))));
  };
  const line = (mark) => element("div", "mark",
    element("div", "", element("b", "", layout.measures[mark.measure].name), " ", mark.shift !== "same" && badge(mark.shift, SHIFTS[mark.shift])),
    layout.compared && side(mark, "base_"), side(mark, ""));
  const heads = layout.compared ? ["Criterion", "Judged before", "Judged after"] : ["Criterion", "Judged"];
  return element("div", "marks", element("div", "mark", heads.map((head) => element("h4", "", head))), marks.map(line));
}
