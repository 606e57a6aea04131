const all = selector => [...document.querySelectorAll(selector)];

// Sorting the table of classes. Names first sort upwards, and numbers downwards.
for (const button of all("#classes th button")) {
  button.onclick = () => {
    const heading = button.parentElement, column = heading.cellIndex;
    const ascending = heading.ariaSort ? heading.ariaSort === "descending" : column === 0;
    for (const other of all("#classes th")) other.removeAttribute("aria-sort");
    heading.ariaSort = ascending ? "ascending" : "descending";
    const byText = new Intl.Collator(undefined, { numeric: true }).compare;
    const compare = (a, b) => (column ? a.dataset.value - b.dataset.value : byText(a.textContent, b.textContent));
    const rows = all("#classes tbody tr").sort((a, b) => (ascending ? 1 : -1) * compare(a.cells[column], b.cells[column]));
    document.querySelector("#classes tbody").append(...rows);
  };
}

// Highlighting one class's curve.
const chosen = document.getElementById("chosen");
chosen.onchange = () => document.getElementById("chosen-curve").setAttribute("href", `#curve-${chosen.value}`);
for (const curve of all(".curve")) {
  curve.onmouseenter = () => {
    chosen.value = curve.dataset.class;
    chosen.onchange();
  };
}

// The worst images: hiding a kind of box, and enlarging.
for (const checkbox of all("#worst input")) {
  checkbox.onchange = () => all(`#worst .box.${checkbox.value}`).forEach(box => (box.hidden = !checkbox.checked));
}
for (const picture of all("#worst .picture")) {
  picture.classList.toggle("sparse", picture.querySelectorAll(".wrong, .missed").length <= 8); // room for the labels
  picture.onclick = () => {
    picture.parentElement.classList.toggle("enlarged");
    picture.scrollIntoView({ block: "nearest" });
  };
}
