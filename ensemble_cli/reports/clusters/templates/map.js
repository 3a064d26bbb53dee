// The map: a dot for each sampled row, on a canvas of 1000 by 1000.
const map = data.map;
const plot = document.querySelector("#map svg");
const [colourMenu, legend, tooltip] = ["colour-by", "legend", "tip"].map((id) => document.getElementById(id));
const GREY = "#b8c0cc";
const MAX_LEGEND_ENTRIES = 102; // the classes that are not pooled, the others and the missing ones
const MAX_POINTER_DISTANCE = 40;

// A column with a long tail is drawn by its logarithm, or the bulk of its rows would be one line.
function fitAxis(values) {
  const ordered = sortNumbers(values);
  const [minimum, median, maximum] = [ordered[0], ordered[ordered.length >> 1], ordered.at(-1)];
  const isLogarithmic = map.axes.length > 0 && median > minimum && maximum - minimum > 20 * (median - minimum);
  const transform = isLogarithmic ? (value) => Math.log1p((4 * (value - minimum)) / (median - minimum)) : (value) => value / 2 - minimum / 2;
  return { minimum, median, maximum, isLogarithmic, transform, span: transform(maximum) };
}

const [xAxis, yAxis] = [fitAxis(map.x), fitAxis(map.y)];
function toCanvas(value, axis) {
  const span = map.axes.length ? axis.span : Math.max(xAxis.span, yAxis.span);
  return 500 + (930 * (axis.transform(value) - axis.span / 2)) / (span || 1);
}
const xs = map.x.map((value) => toCanvas(value, xAxis));
const ys = map.y.map((value) => 1000 - toCanvas(value, yAxis));

appendElement(plot, "rect", { class: "frame", width: 1000, height: 1000 });
map.axes.forEach((name, isVertical) => {
  const axis = isVertical ? yAxis : xAxis;
  const group = appendElement(plot, "g", { transform: isVertical ? "translate(-16 1000) rotate(-90)" : "translate(0 1036)" });
  appendElement(group, "text", { x: 500 }, name.slice(0, 36) + (axis.isLogarithmic ? " (log-like scale)" : ""));
  const [minimum, maximum] = formatDistinctNumbers([axis.minimum, axis.maximum]);
  appendElement(group, "text", { x: 20, style: "text-anchor: start" }, minimum);
  appendElement(group, "text", { x: 980, style: "text-anchor: end" }, maximum);
});
const radius = xs.length < 600 ? 7.5 : 4.5;
const dotGroup = appendElement(plot, "g");
const dots = xs.map((x, row) => appendElement(dotGroup, "circle", { class: "row", cx: x.toFixed(1), cy: ys[row].toFixed(1), r: radius }));
const tagGroup = appendElement(plot, "g");
const ring = appendElement(plot, "circle", { class: "ring", r: 0 });
const getRowName = (row) => map.ids?.[row] || `row ${map.rowNumbers[row]}`;
let pinnedRow = null; // the row that was tapped or found, whose tooltip stays

function addLegendEntry(colour, text) {
  const entry = appendElement(legend, "span");
  appendDot(entry, colour);
  entry.append(text);
}

function addLegendEntries(entries) {
  for (const { colour, name } of entries.slice(0, MAX_LEGEND_ENTRIES)) addLegendEntry(colour, name);
  if (entries.length > MAX_LEGEND_ENTRIES) appendElement(legend, "span", {}, `and ${formatInteger(entries.length - MAX_LEGEND_ENTRIES)} more`);
}

// Each of the following adds its legend, and returns the dots' `colours`. It may also return their `opacities`,
// and `priorities`, by which rare values are drawn over the others.
function colourByNumber(values, { range, isDate } = {}) {
  const ordered = range ?? sortNumbers(values);
  const scale = fitColourScale(ordered, Boolean(range || isDate));
  const ends = [scale.minimum, scale.maximum];
  const [minimum, maximum] = ordered.length ? (isDate ? ends.map(formatDate) : formatDistinctNumbers(ends)) : [];
  if (scale.minimum < scale.maximum) {
    const entry = appendElement(legend, "span", { class: "scale" });
    appendElement(entry, "span", {}, minimum);
    appendElement(entry, "span", { class: "ramp", style: `background: linear-gradient(to right, ${RAMP.map((channels) => `rgb(${channels})`)})` });
    appendElement(entry, "span", {}, maximum);
  } else if (ordered.length) addLegendEntry(interpolateRamp(0), minimum);
  if (scale.middle !== null) appendElement(legend, "span", { class: "muted" }, `log-like scale, with ${formatNumber(scale.middle, 4)} in the middle`);
  if (values.includes(null)) addLegendEntry(GREY, "missing");
  return {
    colours: values.map((value) => (value === null ? GREY : interpolateRamp(scale.toFraction(value)))),
    priorities: values.map((value) => (value === null ? 0 : value === scale.median ? 1 : 2)),
  };
}

function colourByColumn({ values, categories, isDate }) {
  if (!categories) return colourByNumber(values, { isDate });
  const entries = categories.map((name, index) => ({
    name,
    colour: /^\((missing|[\d,]+ others)\)$/.test(name) ? GREY : data.categoryPalette[index % data.categoryPalette.length],
  }));
  addLegendEntries(entries);
  return { colours: values.map((index) => entries[index].colour) };
}

function colourByCluster() {
  const [labels, confidence] = [map.labels[getSelectedK()], map.confidence[getSelectedK()]];
  if (getSelectedK() !== "1") addLegendEntries(sortNumbers([...new Set(labels)]).map((label) => ({ name: label, colour: getColour(label) })));
  if (confidence) appendElement(legend, "span", { class: "muted" }, `Pale dots have a confidence below ${data.confidenceThreshold}.`);
  return { colours: labels.map(getColour), opacities: confidence?.map((value) => (value < data.confidenceThreshold ? 0.35 : 0.85)) };
}

// `rowNodes` has a node of the tree for each dot, or undefined for a dot in none of `nodes`.
function colourByNode(nodes, rowNodes) {
  const drawnNodes = new Set(rowNodes);
  addLegendEntries(nodes.filter((node) => drawnNodes.has(node)).map(({ path, colour }) => ({ name: path, colour })));
  if (drawnNodes.has(undefined)) addLegendEntry(GREY, "other rows");
  const absentPaths = nodes.filter((node) => !drawnNodes.has(node)).map((node) => node.path);
  const absentText = absentPaths.length > 5 ? formatCount(absentPaths.length, "subcluster") : absentPaths.join(", ");
  if (absentText) appendElement(legend, "span", { class: "muted" }, `Not in the sample: ${absentText}.`);
  return {
    colours: rowNodes.map((node) => node?.colour ?? GREY),
    opacities: rowNodes.map((node) => (node ? 0.85 : 0.3)),
    priorities: rowNodes.map((node) => (node ? 1 : 0)),
  };
}

const getLeaf = (row) => treeNodes[data.tree.leaves[row]];
const colourByLeaf = () => colourByNode(treeNodes.filter((node) => !node.children.length), xs.map((_, row) => getLeaf(row)));

function colourByChild() {
  const openNode = getOpenNode();
  return colourByNode(openNode.children, xs.map((_, row) => listLineage(getLeaf(row)).find((node) => node.parent === openNode)));
}

// Return the entries of the menu that apply to the selected partition, by their value in the address.
function listColourings() {
  const confidence = map.confidence[getSelectedK()];
  const colourings = { cluster: [data.noun.toLowerCase(), colourByCluster] };
  if (data.tree && isResultSelected()) {
    colourings.leaf = ["subcluster", colourByLeaf];
    colourings.child = [`subclusters of ${getOpenNode().path}`, colourByChild];
  }
  if (confidence) colourings.confidence = ["confidence", () => colourByNumber(confidence, { range: [0, 1] })];
  map.columns.forEach((column, index) => (colourings[`column${index + 1}`] = [column.name, () => colourByColumn(column)]));
  return colourings;
}

// Each cluster's number stands at its most central dot, or above it if it would hide the cluster. A number
// that would overlap that of a larger cluster is left out.
function tagClusters(labels) {
  const rowsByCluster = Map.groupBy(labels.keys(), (row) => labels[row]);
  if (rowsByCluster.size < 2 || rowsByCluster.size > 100) return;
  const size = rowsByCluster.size > 30 ? 24 : 34;
  const tags = [];
  for (const [label, rows] of [...rowsByCluster].sort((a, b) => b[1].length - a[1].length)) {
    const [x, y] = [xs, ys].map((coordinates) => sortNumbers(rows.map((row) => coordinates[row]))[rows.length >> 1]);
    const getDistance = (row) => Math.hypot(xs[row] - x, ys[row] - y);
    rows.sort((a, b) => getDistance(a) - getDistance(b));
    const offset = getDistance(rows[rows.length >> 1]) < 14 ? -16 : size / 3;
    const tag = { x: xs[rows[0]], y: Math.max(size, ys[rows[0]] + offset), halfWidth: 0.4 * size * String(label).length };
    if (tags.some((other) => Math.abs(other.x - tag.x) < other.halfWidth + tag.halfWidth && Math.abs(other.y - tag.y) < 0.85 * size)) continue;
    tags.push(tag);
    appendElement(tagGroup, "text", { class: "tag", x: tag.x, y: tag.y, style: `font-size: ${size}px` }, label);
  }
}

function drawMap() {
  const colourings = listColourings();
  for (const element of [colourMenu, legend, tagGroup]) element.replaceChildren();
  for (const [value, [name]] of Object.entries(colourings)) appendElement(colourMenu, "option", { value }, name);
  colourMenu.value = getChoice("colour", Object.keys(colourings));
  const { colours, opacities, priorities } = colourings[colourMenu.value][1]();
  dots.forEach((dot, row) => Object.assign(dot.style, { fill: colours[row], opacity: opacities?.[row] ?? 0.85 }));
  dotGroup.append(...[...dots.keys()].sort((a, b) => (priorities ? priorities[a] - priorities[b] : 0)).map((row) => dots[row]));
  tagClusters(map.labels[getSelectedK()]);
  showTooltip(pinnedRow);
}

function describeRow(row) {
  const k = getSelectedK();
  const lines = [getRowName(row)];
  if (k !== "1") lines.push(`${data.noun} ${map.labels[k][row]}`);
  if (data.tree && isResultSelected() && getLeaf(row).parent) lines.push(`Subcluster ${getLeaf(row).path}`);
  if (map.confidence[k]) lines.push(`Confidence ${map.confidence[k][row].toFixed(2)}`);
  map.axes.forEach((name, isVertical) => lines.push(`${name}: ${formatNumber((isVertical ? map.y : map.x)[row])}`));
  for (const { name, values, categories, isDate } of map.columns) {
    const value = values[row];
    lines.push(`${name}: ${categories ? categories[value] : value === null ? "missing" : isDate ? formatDate(value) : formatNumber(value)}`);
  }
  return lines;
}

function showTooltip(row) {
  tooltip.hidden = row === null;
  ring.setAttribute("r", row === null ? 0 : radius + 7);
  if (row === null) return;
  ring.setAttribute("cx", xs[row]);
  ring.setAttribute("cy", ys[row]);
  tooltip.replaceChildren();
  for (const line of describeRow(row)) appendElement(tooltip, "div", {}, line);
  const [left, top] = [(xs[row] + 50) / 10.52, ys[row] / 10.52];
  tooltip.style.inset = [top < 50 ? `${top + 2}%` : "auto", left < 50 ? "auto" : `${102 - left}%`, top < 50 ? "auto" : `${102 - top}%`, left < 50 ? `${left + 2}%` : "auto"].join(" ");
}

function pinRow(row) {
  pinnedRow = row;
  showTooltip(row);
}

function findNearestRow(event) {
  const { x, y } = toSvgPoint(plot, event);
  const getDistance = (row) => Math.hypot(xs[row] - x, ys[row] - y);
  const row = xs.reduce((best, _, other) => (getDistance(other) < getDistance(best) ? other : best), 0);
  return getDistance(row) > MAX_POINTER_DISTANCE ? null : row;
}

plot.addEventListener("pointerdown", (event) => pinRow(findNearestRow(event)));
plot.addEventListener("pointermove", (event) => showTooltip(findNearestRow(event) ?? pinnedRow));
plot.addEventListener("pointerleave", () => showTooltip(pinnedRow));
colourMenu.addEventListener("change", () => updateAddress({ colour: colourMenu.value }));
subscribe(["k", "colour", "node"], drawMap);
