for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement, body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (...rows) => {
      const [a, b] = rows.map(row => row.cells[heading.cellIndex]);
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      return !a.dataset.value - !b.dataset.value || sign * (a.dataset.value - b.dataset.value);  // blanks go last
    };
    body.append(...[...body.rows].sort(compare));
  });
}
