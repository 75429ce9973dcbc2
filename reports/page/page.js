// Adds sorting and saving. The page reads as well without them, so their buttons are made here.
"use strict";

const PNG_SCALE = 2;
const collator = new Intl.Collator(undefined, { numeric: true });

function button(text, action) {
  const element = document.createElement("button");
  element.type = "button";
  element.textContent = text;
  element.addEventListener("click", action);
  return element;
}

// A figure that was not measured goes last, whichever way the others run.
function compareFigures(first, second, sign) {
  const [a, b] = [first.dataset.value, second.dataset.value];
  if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
  return sign * (Number(a) - Number(b));
}

function compareWords(first, second, sign) {
  return sign * collator.compare(first.textContent, second.textContent);
}

function makeSortable(table) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const hasFigures = rows.some((row) => "value" in row.cells[column].dataset);
    const compare = hasFigures ? compareFigures : compareWords;
    const sort = () => {
      const current = heading.getAttribute("aria-sort");
      const descending = current ? current === "ascending" : hasFigures;
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const sign = descending ? -1 : 1;
      body.append(...[...rows].sort((a, b) => compare(a.cells[column], b.cells[column], sign)));
    };
    heading.replaceChildren(button(heading.textContent, sort));
  });
}

function download(name, blob) {
  const link = document.createElement("a");
  link.download = name;
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function pngOf(source) {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(source)}`;
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = image.naturalWidth * PNG_SCALE;
  canvas.height = image.naturalHeight * PNG_SCALE;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}

// The first drawing is the wide one, which suits a document better, even when saved on a phone.
function makeSavable(figure) {
  const source = () => new XMLSerializer().serializeToString(figure.querySelector("svg"));
  const name = `loopprof-${figure.dataset.name}`;
  const saveSvg = () => download(`${name}.svg`, new Blob([source()], { type: "image/svg+xml" }));
  const savePng = async () => download(`${name}.png`, await pngOf(source()));
  figure.querySelector("figcaption").append(button("Save SVG", saveSvg), button("Save PNG", savePng));
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("figure").forEach(makeSavable);
