"use strict";
// Sorting and filtering of the results table.
const table = document.getElementById("results");
if (table) {
  const filters = document.getElementById("filters");
  const searchInput = filters.querySelector("input");
  const selects = [...filters.querySelectorAll("select")];
  const headings = [...table.tHead.rows[0].cells];
  const isNumericColumn = (index) => headings[index].classList.contains("numeric");
  const rows = [...table.tBodies[0].rows].map((element) => {
    const values = [...element.cells].map((cell) => cell.textContent);
    const textValues = values.filter((_, index) => !isNumericColumn(index));
    return { element, values, searchText: textValues.join(" ").toLowerCase() };
  });

  const renderRows = () => {
    const terms = searchInput.value.toLowerCase().split(/\s+/);
    const matchingRows = rows.filter(
      ({ values, searchText }) =>
        terms.every((term) => searchText.includes(term)) &&
        selects.every((select) => !select.value || values[select.dataset.column] === select.value),
    );
    const body = document.createElement("tbody");
    for (const row of matchingRows) body.append(row.element);
    table.tBodies[0].replaceWith(body);
    filters.querySelector("output").textContent = `${matchingRows.length} of ${rows.length} rows`;
  };

  const compareStrings = new Intl.Collator("en", { numeric: true }).compare;
  const compareNumbers = (a, b) => a.replaceAll(",", "") - b.replaceAll(",", "");
  headings.forEach((heading, index) =>
    heading.addEventListener("click", () => {
      const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      const compareValues = isNumericColumn(index) ? compareNumbers : compareStrings;
      for (const otherHeading of headings) otherHeading.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      rows.sort((a, b) => direction * compareValues(a.values[index], b.values[index]));
      renderRows();
    }),
  );
  for (const select of selects) {
    for (const value of new Set(rows.map(({ values }) => values[select.dataset.column]))) {
      select.add(new Option(value, value));
    }
  }
  filters.addEventListener("input", renderRows);
  renderRows();
}
