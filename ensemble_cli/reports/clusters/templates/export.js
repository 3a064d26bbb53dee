// Saving a figure with its title and legend. The browser lays it out, and its boxes and text are redrawn as plain SVG.
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const EXPORTED_PROPERTIES = ["fill", "stroke", "stroke-width", "paint-order", "font-size", "font-weight", "text-anchor", "image-rendering"];
const EXPORT_MARGIN = 16;
const PNG_SCALE = 3; // 288 dots per inch
const MAX_PNG_PIXELS = 16e6; // the largest canvas on iOS
const ASCENT_FRACTION = 0.8; // of the height of a line's text
const roundLength = (length) => Math.round(100 * length) / 100;

// Split a computed colour into an opaque one and its opacity, because SVG editors do not read rgba().
function toFillAttributes(colour) {
  const [red, green, blue, alpha = 1] = colour.match(/[\d.]+/g).map(Number);
  return { fill: `rgb(${red}, ${green}, ${blue})`, ...(alpha < 1 && { "fill-opacity": alpha }) };
}

function exportSvgElement(source, parent, parentStyle) {
  const style = getComputedStyle(source);
  if (style.display === "none") return null;
  const copy = parent.appendChild(source.cloneNode(!source.childElementCount));
  for (const name of copy.getAttributeNames()) if (/^(class|style|href|data-.*)$/.test(name)) copy.removeAttribute(name);
  if (source.hasAttribute("href")) copy.setAttributeNS("http://www.w3.org/1999/xlink", "xlink:href", source.getAttribute("href"));
  for (const name of EXPORTED_PROPERTIES) {
    if (style.getPropertyValue(name) !== parentStyle?.getPropertyValue(name)) copy.setAttribute(name, style.getPropertyValue(name));
  }
  if (style.opacity !== "1") copy.setAttribute("opacity", style.opacity);
  for (const child of source.children) exportSvgElement(child, copy, style);
  return copy;
}

function exportBackground(style, box, svg) {
  if (style.backgroundImage.startsWith("linear-gradient")) {
    const id = `gradient${svg.childElementCount}`;
    const gradient = appendElement(svg, "linearGradient", { id });
    style.backgroundImage.match(/rgba?\(.*?\)/g).forEach((colour, index, { length }) => {
      appendElement(gradient, "stop", { offset: index / (length - 1), "stop-color": colour });
    });
    appendElement(svg, "rect", { ...box, fill: `url(#${id})`, stroke: style.borderTopColor });
    return;
  }
  const fill = toFillAttributes(style.backgroundColor);
  const rx = style.borderRadius.endsWith("%") ? box.width / 2 : parseFloat(style.borderRadius);
  if (fill["fill-opacity"] !== 0) appendElement(svg, "rect", { ...box, ...(rx && { rx }), ...fill });
  const height = parseFloat(style.borderBottomWidth);
  if (height > 1) appendElement(svg, "rect", { ...box, y: box.y + box.height - height / 2, height, ...toFillAttributes(style.borderBottomColor) });
}

function exportText(node, style, locate, svg) {
  const range = new Range();
  range.selectNodeContents(node);
  // Text that wraps is positioned word by word.
  for (const match of node.data.matchAll(range.getClientRects().length > 1 ? /\S+/g : /\S(.*\S)?/gs)) {
    range.setStart(node, match.index);
    range.setEnd(node, match.index + match[0].length);
    const { x, y, height } = locate(range);
    const font = { "font-size": style.fontSize, "font-weight": style.fontWeight };
    appendElement(svg, "text", { x, y: roundLength(y + ASCENT_FRACTION * height), ...font, ...toFillAttributes(style.color) }, match[0]);
  }
}

function exportElement(element, locate, svg) {
  const style = getComputedStyle(element);
  if (style.display === "none") return;
  if (element instanceof SVGElement) {
    const copy = exportSvgElement(element, svg);
    for (const [name, value] of Object.entries(locate(element))) copy.setAttribute(name, value);
    return;
  }
  exportBackground(style, locate(element), svg);
  for (const child of element.childNodes) {
    if (child instanceof Text) exportText(child, style, locate, svg);
    else exportElement(child, locate, svg);
  }
}

// Return the SVG source of `figure` and its size. A copy is laid out whole, at a width that does not depend on the screen.
function renderFigure(figure) {
  const copy = figure.cloneNode(true);
  const menus = figure.querySelectorAll("select");
  copy.querySelectorAll("select").forEach((menu, index) => menu.replaceWith(menus[index].selectedOptions[0].text));
  copy.classList.add("exporting");
  figure.after(copy);
  try {
    const bounds = copy.getBoundingClientRect();
    const [width, height] = [bounds.width, bounds.height].map((length) => Math.ceil(length) + 2 * EXPORT_MARGIN);
    const container = document.createElementNS(SVG_NAMESPACE, "g");
    const svg = appendElement(container, "svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": getComputedStyle(copy).fontFamily });
    function locate(item) {
      const box = item.getBoundingClientRect();
      const [x, y] = [box.x - bounds.x, box.y - bounds.y].map((offset) => roundLength(offset + EXPORT_MARGIN));
      return { x, y, width: roundLength(box.width), height: roundLength(box.height) };
    }
    exportElement(copy, locate, svg);
    svg.prepend(appendElement(svg, "rect", { width, height, fill: "#fff" }));
    // XML cannot hold most control characters, which a user's text may have.
    const source = new XMLSerializer().serializeToString(svg).toWellFormed().replace(/[\0-\b\v\f\x0e-\x1f\ufffe\uffff]/g, "\ufffd");
    return { source, width, height };
  } finally {
    copy.remove();
  }
}

async function rasterize({ source, width, height }) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(source)}`;
  await image.decode();
  const scale = Math.min(PNG_SCALE, Math.sqrt(MAX_PNG_PIXELS / (width * height)));
  const canvas = Object.assign(document.createElement("canvas"), { width: scale * width, height: scale * height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function saveFigure(figure, extension) {
  const rendered = renderFigure(figure);
  const blob = extension === "png" ? await rasterize(rendered) : new Blob([rendered.source], { type: "image/svg+xml" });
  const name = figure.dataset.file.replace("{k}", getSelectedK()).replace("{node}", figure.closest("[data-node]")?.dataset.node);
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: `${name}.${extension}` }).click();
}

for (const figure of document.querySelectorAll("figure[data-file]")) {
  const actions = appendElement(figure, "div", { class: "save control" }, "Save as");
  for (const extension of ["svg", "png"]) appendButton(actions, extension.toUpperCase(), () => saveFigure(figure, extension));
  figure.querySelector(".legend").after(actions);
}
