// Fits tables and tabs to the window. It follows veritally.js, and uses its `all`.

// No figure is left out of view. Without this, a wide table scrolls.
function fit(region) {
  const overflows = () => region.scrollWidth > region.clientWidth + 1;
  region.classList.remove("crowded", "folded");
  if (!overflows()) return;
  region.classList.add("crowded");
  if (!overflows() || !region.querySelector("td.num")) return;
  const titles = all("thead tr:last-child > *", region).flatMap((cell) => Array(cell.colSpan).fill(cell.textContent));
  for (const row of all("tbody > tr, tfoot > tr", region)) {
    let column = 0;
    for (const cell of row.cells) {
      if (titles[column] && cell.colSpan === 1) cell.dataset.title ??= titles[column];
      column += cell.colSpan;
    }
  }
  const longest = all("td.num", region).reduce((most, cell) => Math.max(most, cell.textContent.trim().length), 10);
  region.style.setProperty("--figure", `min(100%, ${longest + 2}ch)`);
  region.classList.add("folded");
}
const fitTables = () => all(".scroll:not(.sheet)").forEach(fit);
fitTables();
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, true);
for (const tab of all(".page-tabs > [aria-current]")) tab.parentElement.scrollLeft = tab.offsetLeft - 100;
