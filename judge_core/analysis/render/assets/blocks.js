// The case table's data, which case_table.py packs as gzipped JSON. A block is unpacked when it is first needed.

const layout = JSON.parse(document.getElementById("case-layout").textContent);
const unpacked = new Map();

function block(name) {
  if (!unpacked.has(name)) unpacked.set(name, unpack(document.getElementById(name).textContent));
  return unpacked.get(name);
}

function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

// Blocks hold columns, which are smaller and quicker to read than rows.
function rowOf(columns, at) {
  return Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[at]]));
}

// The case at a position, with its slice values and a mark for each judge and criterion.
async function caseAt(position) {
  const { cases, marks } = await block(`text-${Math.floor(position / layout.block)}`);
  const found = rowOf(cases, position % layout.block);
  found.marks = marks.position.flatMap((owner, at) => (owner === position ? [rowOf(marks, at)] : []));
  return found;
}

// A flag per position: whether the case's text or reasons match every pattern. Null if `progress` calls it off.
async function search(patterns, progress) {
  const hits = new Uint8Array(layout.cases);
  const blocks = Math.ceil(layout.cases / layout.block);
  let rested = performance.now();
  for (let number = 0; number < blocks; number++) {
    if (number + 1 < blocks) block(`text-${number + 1}`);
    const { cases, marks } = await block(`text-${number}`);
    const matches = patterns.map((pattern) => new Set([...matching(cases, pattern), ...matching(marks, pattern)]));
    for (const position of matches[0]) hits[position] = matches.every((set) => set.has(position));
    if (performance.now() - rested > 100) {
      await new Promise((resume) => setTimeout(resume));
      if (!progress(number / blocks)) return null;
      rested = performance.now();
    }
  }
  return hits;
}

function matching(columns, pattern) {
  const positions = [];
  for (const name of layout.searched) {
    columns[name]?.forEach((text, at) => text && pattern.test(text) && positions.push(columns.position[at]));
  }
  return positions;
}
