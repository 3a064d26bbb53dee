// The cluster tree: an icicle plot of all nodes, and the subclusters of the one that is open.
const treeSection = document.getElementById("tree");
const treeNodes = (data.tree?.nodes ?? []).map((node) => ({ ...node, children: [] }));
for (const node of treeNodes) {
  node.parent = treeNodes[node.parent];
  node.parent?.children.push(node);
}
const rootNodes = treeNodes.filter((node) => !node.parent);
const splitNodes = treeNodes.filter((node) => node.children.length);
// A cluster keeps its colour. Siblings get consecutive ones, which are distinct.
[...rootNodes, ...splitNodes.flatMap((node) => node.children)].forEach((node, index) => (node.colour = getColour(index)));

const listLineage = (node) => (node ? [...listLineage(node.parent), node] : []);

function getOpenNode() {
  const path = getChoice("node", splitNodes.map((node) => node.path));
  return splitNodes.find((node) => node.path === path);
}

// Draw `nodes` side by side from `start`, in percent of the width, and their children in the tier below.
function drawIcicle(container, nodes, start, depth, widthPerRow) {
  for (const node of nodes) {
    const tier = container.children[depth] ?? appendElement(container, "div", { class: "bars" });
    const target = node.children.length ? node : node.parent;
    const style = `left: ${start}%; width: calc(${node.size * widthPerRow}% - 1px)`;
    node.bar = appendElement(tier, "span", { style, title: `${node.path}: ${formatCount(node.size, "row")}`, class: target ? "link" : "" });
    appendElement(node.bar, "b", {}, node.parent ? node.path.slice(node.parent.path.length) : node.path);
    if (target) node.bar.addEventListener("click", () => updateAddress({ node: target.path }));
    drawIcicle(container, node.children, start, depth + 1, widthPerRow);
    start += node.size * widthPerRow;
  }
}

function appendMarkers(row, title, markers) {
  const cell = appendElement(row, "td", { class: "text", "data-title": title });
  for (const [name, mean, siblingMean] of markers) {
    const line = appendElement(cell, "div");
    appendElement(line, "b", {}, `${name}:`);
    line.append(" ");
    appendElement(appendElement(line, "span", {}, `${mean} `), "span", { class: "muted" }, `vs ${siblingMean}`);
  }
  if (!markers.length) appendElement(cell, "span", { class: "muted" }, "nothing marked");
}

function appendChildRow(body, node) {
  const row = appendElement(body, "tr");
  const heading = appendElement(row, "th");
  appendDot(heading, node.colour);
  heading.append(node.path);
  if (node.children.length) appendButton(heading, formatCount(node.children.length, "subcluster"), () => openNode(node.path), { "data-open": node.path });
  const sizeCell = appendElement(row, "td", { "data-title": "Rows" }, `${formatInteger(node.size)} `);
  appendElement(sizeCell, "span", { class: "muted" }, `(${((100 * node.size) / node.parent.size).toFixed(1)}%)`);
  const isDoubtful = node.stability !== null && node.stability < data.stabilityThreshold;
  appendElement(row, "td", { "data-title": "Stability", class: isDoubtful ? "caution" : "" }, node.stability?.toFixed(2) ?? "–");
  appendElement(row, "td", { "data-title": "Further split" }, node.pValue ? `${node.isSplit ? "yes" : "no"} (p = ${node.pValue})` : "not tested");
  appendMarkers(row, "High in", node.high);
  appendMarkers(row, "Low in", node.low);
  const exemplarCell = appendElement(row, "td", { class: "text exemplars", "data-title": "Typical rows" }, node.exemplars.length ? "" : "–");
  for (const name of node.exemplars) appendElement(exemplarCell, "div", {}, name);
}

function drawOpenNode() {
  const node = getOpenNode();
  const select = (selector) => treeSection.querySelector(selector);
  treeSection.dataset.node = select("select").value = node.path;
  for (const each of treeNodes) {
    each.bar.classList.toggle("open", each === node);
    each.bar.style.background = (each.parent === node ? each : listLineage(each)[0]).colour;
  }
  for (const element of treeSection.querySelectorAll(".open-path")) element.textContent = node.path;
  const testText = node.pValue ? ` The test for subclusters in it gives p = ${node.pValue}.` : "";
  select("#node-summary").textContent = `${node.path} has ${formatCount(node.size, "row")} in ${formatCount(node.children.length, "subcluster")}.${testText}`;
  select("#open-parent").hidden = !node.parent;
  select("#open-parent").textContent = `↑ ${node.parent?.path}`;
  const body = document.createElement("tbody");
  for (const child of node.children) appendChildRow(body, child);
  select(".cluster-summaries tbody").replaceWith(body);
  select("#node-tables").hidden = !node.tables;
  select("#node-tables-note").hidden = Boolean(node.tables);
  const groups = node.children.map(({ path, colour, size }) => ({ heading: path, name: path, colour, size }));
  if (node.tables) drawProfileTables("#tree figure.profile", node.tables, groups, "its siblings");
}

// Open a node from a button that is about to be replaced or is far from the section.
function openNode(path) {
  updateAddress({ node: path });
  treeSection.querySelector("select").focus({ preventScroll: true });
  document.getElementById("node").scrollIntoView();
}

if (treeSection) {
  const menu = treeSection.querySelector("select");
  drawIcicle(treeSection.querySelector(".icicle"), rootNodes, 0, 0, 100 / rootNodes.reduce((total, node) => total + node.size, 0));
  for (const { path } of splitNodes) appendElement(menu, "option", { value: path }, path);
  menu.addEventListener("change", () => updateAddress({ node: menu.value }));
  for (const button of document.querySelectorAll("[data-open]")) button.addEventListener("click", () => openNode(button.dataset.open));
  document.getElementById("open-parent").addEventListener("click", () => openNode(getOpenNode().parent.path));
  document.getElementById("show-on-map").addEventListener("click", () => {
    updateAddress({ colour: "child" });
    document.getElementById("map").scrollIntoView();
  });
  subscribe(["node"], drawOpenNode);
}
