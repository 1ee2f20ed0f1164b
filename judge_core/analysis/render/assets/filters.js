// The case table's search, filters, order and pages.

const PAGE = 25;
const form = document.getElementById("filters");
const count = document.getElementById("count");
const list = document.getElementById("case-list");
const [previous, next] = ["previous", "next"].map((id) => document.getElementById(id));
let view = null; // What is listed: a measure's standings, and the rows of them that passed the filters.
let searched = { query: "", hits: null };
let turn = 0; // Work for an earlier turn is dropped when the user has moved on.

// Words, or phrases in quotes, as regular expressions' sources.
function termsOf(query) {
  const terms = [...query.matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) => phrase ?? word);
  return terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
}

async function refresh() {
  const mine = ++turn;
  list.ariaBusy = "true";
  const chosen = Object.fromEntries(new FormData(form));
  const terms = termsOf(chosen.query);
  if (terms.length && searched.query !== chosen.query) {
    const hits = await search(terms.map((term) => new RegExp(term, "i")), (share) => {
      if (mine === turn) count.textContent = `Searching\u2026 ${Math.round(100 * share)}%`;
      return mine === turn;
    });
    if (mine !== turn) return;
    searched = { query: chosen.query, hits };
  }
  const measure = Number(chosen.measure);
  const standings = await block(`standings-${measure}`);
  const tests = await filtersOf(chosen, standings);
  if (mine !== turn) return;
  if (terms.length) tests.push((at) => searched.hits[standings.position[at]]);
  const rows = [...standings.position.keys()].filter((at) => tests.every((test) => test(at)));
  view = { measure, standings, rows: ordered(rows, standings, chosen.order), finder: terms.length ? new RegExp(`(${terms.join("|")})`, "i") : null };
  await showPage(0);
}

async function filtersOf(chosen, standings) {
  const tests = ["verdict", "shift"].filter((name) => chosen[name]).map((name) => (at) => standings[name][at] === chosen[name]);
  if (chosen.under) tests.push((at) => standings.score[at] != null && standings.score[at] < Number(chosen.under));
  for (const number of layout.slices.keys()) {
    if (!chosen[`slice-${number}`]) continue;
    const { code } = await block(`slice-${number}`);
    const wanted = Number(chosen[`slice-${number}`]);
    tests.push((at) => code[standings.position[at]] === wanted);
  }
  return tests;
}

// `order` is a column's name, with a minus for the largest first. Cases without that figure come last either way.
function ordered(rows, standings, order) {
  const values = standings[order.replace("-", "")];
  const sign = order.startsWith("-") ? -1 : 1;
  const key = (at) => (values[at] == null ? Number.MAX_VALUE : sign * values[at]);
  return values ? rows.sort((a, b) => key(a) - key(b)) : rows;
}

async function showPage(start) {
  const mine = turn;
  const { measure, standings, rows, finder } = view;
  const page = rows.slice(start, start + PAGE).map((at) => ({ measure, ...rowOf(standings, at) }));
  const cases = await Promise.all(page.map((standing) => caseAt(standing.position)));
  if (mine !== turn) return;
  view.start = start;
  list.replaceChildren(...cases.map((found, at) => caseRow(found, page[at], finder)));
  const [first, last, all] = [start + 1, start + page.length, rows.length].map((number) => number.toLocaleString("en"));
  count.textContent = rows.length ? `${first}\u2013${last} of ${all} ${rows.length === 1 ? "case" : "cases"}` : "No case matches";
  previous.disabled = start === 0;
  next.disabled = start + PAGE >= rows.length;
  list.ariaBusy = "false";
}

async function turnPage(step) {
  list.ariaBusy = "true";
  await showPage(view.start + step);
  if (list.getBoundingClientRect().top < 0) form.scrollIntoView();
}

// A row of a plot or table that names a criterion or slice lists its cases.
function drillDown({ judge, criterion, slice, value }) {
  form.reset();
  form.elements.measure.value = Math.max(0, layout.measures.findIndex((m) => m.judge === judge && m.criterion === criterion));
  const number = layout.slices.findIndex((known) => known.name === slice);
  if (number >= 0) form.elements[`slice-${number}`].value = layout.slices[number].values.indexOf(value);
  refresh();
}

form.addEventListener("input", refresh);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => setTimeout(refresh));
previous.addEventListener("click", () => turnPage(-PAGE));
next.addEventListener("click", () => turnPage(PAGE));
for (const link of document.querySelectorAll("a[data-judge]")) link.addEventListener("click", () => drillDown(link.dataset));
refresh();
