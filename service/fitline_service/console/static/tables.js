// A table of figures that is too wide for its card becomes a list, so that no number is cut at the edge.

export function fitTables() {
  for (const region of document.querySelectorAll(".scroll:has(th.figure)")) {
    region.classList.remove("stacked");
    if (region.scrollWidth <= region.clientWidth) continue;
    region.classList.add("stacked");
    const headers = region.querySelector("thead tr").cells;
    for (const cell of region.querySelectorAll("td.figure")) cell.dataset.label = headers[cell.cellIndex].textContent;
  }
}

for (const type of ["resize", "change"]) addEventListener(type, fitTables); // A change may unfold wider rows.
