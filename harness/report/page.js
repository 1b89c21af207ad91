// Sorts and filters the tables, and makes the plots answer. Names are only ever read and written as text.
"use strict";

const FEWEST_FILTERED_ROWS = 5;

function valueOf(cell) {
  const text = cell.dataset.value;
  return text === undefined || text === "nan" ? null : Number(text.replace("inf", "Infinity"));
}

// A cell with no number comes last, whichever way the column runs.
function inOrder(one, other, sign) {
  const [a, b] = [valueOf(one), valueOf(other)];
  if (a !== null && b !== null) return sign * ((a > b) - (a < b));
  if (a !== null || b !== null) return a === null ? 1 : -1;
  return sign * one.textContent.localeCompare(other.textContent, undefined, { numeric: true });
}

for (const table of document.querySelectorAll("table")) {
  const rows = [...table.tBodies[0].rows];
  const heads = [...table.tHead.lastElementChild.cells];

  // Among the rows that are shown, a data set is named once.
  const headRuns = () => {
    let above = null;
    for (const row of table.tBodies[0].rows) {
      if (row.hidden) continue;
      let same = above !== null;
      for (let column = 0; column < table.dataset.headed; column++) {
        same &&= row.cells[column].textContent === above.cells[column].textContent;
        row.cells[column].classList.toggle("again", same);
      }
      row.classList.toggle("first", !same);
      above = row;
    }
  };
  headRuns();

  heads.forEach((head, column) => {
    const cycle = head.classList.contains("n") ? ["descending", "ascending"] : ["ascending", "descending"];
    head.addEventListener("click", () => {
      const order = cycle[cycle.indexOf(head.getAttribute("aria-sort")) + 1]; // the third click undoes it
      for (const each of heads) each.removeAttribute("aria-sort");
      const sorted = [...rows];
      if (order) {
        head.setAttribute("aria-sort", order);
        sorted.sort((a, b) => inOrder(a.cells[column], b.cells[column], order === "ascending" ? 1 : -1));
      }
      table.tBodies[0].append(...sorted);
      headRuns();
    });
  });

  if (rows.length >= FEWEST_FILTERED_ROWS) {
    const filter = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
    filter.setAttribute("aria-label", "Filter rows");
    table.parentElement.before(filter);
    filter.addEventListener("input", () => {
      const words = filter.value.toLowerCase().split(/\s+/);
      for (const row of rows) {
        const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
        row.hidden = !words.every((word) => text.includes(word));
      }
      headRuns();
    });
  }
}

const unfold = (hash) => document.getElementById(hash.slice(1))?.closest("details")?.setAttribute("open", "");
document.querySelector("nav").addEventListener("click", ({ target }) => target.hash && unfold(target.hash));
if (location.hash) unfold(location.hash);

// Of the codecs that are shown. In SVG, y grows downwards.
function drawFront(path) {
  const panel = path.parentElement;
  const points = [...panel.querySelectorAll("g:not(.off) > [data-x]")].map(({ dataset }) => [+dataset.x, +dataset.y]);
  let [steps, best] = ["", Infinity];
  for (const [x, y] of points.sort((a, b) => b[0] - a[0] || a[1] - b[1])) {
    if (y < best) steps += `${steps ? `H${x}` : `M${x} ${panel.getAttribute("height")}`}V${(best = y)}`;
  }
  path.setAttribute("d", steps && `${steps}H0`);
}

const tip = document.getElementById("tip");

function showCase(point) {
  tip.textContent = point.dataset.case;
  tip.hidden = false;
  const { left, right, top } = point.getBoundingClientRect();
  const fits = right + 8 + tip.offsetWidth < document.documentElement.clientWidth;
  tip.style.left = `${Math.max(0, fits ? right + 8 : left - 8 - tip.offsetWidth)}px`;
  tip.style.top = `${Math.max(0, Math.min(top, innerHeight - tip.offsetHeight - 4))}px`;
}

for (const plot of document.querySelectorAll(".plot")) {
  const drawFronts = () => plot.querySelectorAll(".front").forEach(drawFront);
  plot.addEventListener("change", ({ target }) => {
    for (const line of plot.querySelectorAll(`[data-codec="${target.value}"]`)) {
      line.classList.toggle("off", !target.checked);
    }
    drawFronts();
  });
  for (const point of plot.querySelectorAll(".point")) {
    for (const name of ["pointerenter", "focus"]) point.addEventListener(name, () => showCase(point));
    for (const name of ["pointerleave", "blur"]) point.addEventListener(name, () => (tip.hidden = true));
  }
  drawFronts();
}
