// Variables by clusters: the profiles, and the columns that were not clustered on.
const MAX_LABELLED_CLUSTERS = 24; // with more, a cell shows its number in the readout only

// `groups` are the table's columns, each with a `heading`, `name`, `colour` and `size`. `others` names the rows with which one is compared.
function drawProfileTable(container, { names, cells, differences, observed }, groups, others) {
  container.replaceChildren();
  if (!names.length) return appendElement(container, "p", { class: "muted" }, "No column stands out.");
  const isCompact = groups.length > MAX_LABELLED_CLUSTERS;
  const table = appendElement(container, "table", { class: isCompact ? "grid compact" : "grid" });
  const head = appendElement(appendElement(table, "thead"), "tr");
  appendElement(head, "th", {}, groups.length === 1 ? "" : `${data.noun} →`);
  for (const { heading, colour } of groups) appendElement(head, "th", { style: `border-color: ${colour}` }, heading);
  const body = appendElement(table, "tbody");
  // Many categories are easier to read in the order of the clusters that hold most of them.
  const findMainCluster = (i) => (differences || names.length <= 12 ? 0 : cells[i].indexOf(Math.max(...cells[i])));
  [...names.entries()].sort(([a], [b]) => findMainCluster(a) - findMainCluster(b)).forEach(([i, name]) => {
    const row = appendElement(body, "tr");
    appendElement(row, "th", { title: name }, name);
    groups.forEach(({ name: groupName, size }, j) => {
      const value = cells[i][j].toLocaleString("en");
      const intensity = differences ? differences[i][j] / 200 : cells[i][j] / (size || 1);
      const opacity = Math.min(1, Math.abs(intensity));
      const fill = !differences ? `58 158 95 / ${0.75 * opacity}` : intensity < 0 ? `47 111 181 / ${0.7 * opacity}` : `232 131 58 / ${0.85 * opacity}`;
      const detail = differences ? `${(2 * intensity).toFixed(1)} s.d. from ${others}` : `${(100 * intensity).toFixed(1)}% of its rows`;
      const observedCount = observed?.[i][j] ?? size;
      const parts = observedCount ? [value] : ["no value"];
      if (observedCount && groups.length > 1) parts.push(detail);
      if (observedCount && observedCount < size) parts.push(`observed in ${formatInteger(observedCount)} of ${formatInteger(size)} rows`);
      const isBlank = isCompact || cells[i][j] === 0;
      const cell = appendElement(row, "td", { style: `background: rgb(${fill})`, title: `${name} in ${groupName}: ${parts.join(", ")}` }, isBlank ? "" : value);
      if (!isBlank && !differences) appendElement(cell, "small", {}, intensity < 0.005 ? "<1%" : `${Math.round(100 * intensity)}%`);
    });
  });
}

// Draw `tables` in the figures that match `selector`, which have the same order.
function drawProfileTables(selector, tables, groups, others) {
  document.querySelectorAll(selector).forEach((figure, index) => {
    const table = tables[index];
    drawProfileTable(figure.querySelector(".scroll"), table, groups, others);
    figure.querySelector(".means").hidden = !table.differences;
    figure.querySelector(".counts").hidden = Boolean(table.differences);
    figure.querySelector("figcaption").textContent = table.note ?? "";
  });
}

for (const figure of document.querySelectorAll("figure.profile")) addReadout(figure, (event) => event.target.closest("td")?.title);
subscribe(["k"], () => {
  const { clusters, sizes, tables } = data.profiles[getSelectedK()];
  const groups = clusters.map((cluster, index) => ({
    heading: clusters.length === 1 ? "All rows" : cluster,
    name: `${data.noun.toLowerCase()} ${cluster}`,
    colour: getColour(cluster),
    size: sizes[index],
  }));
  drawProfileTables("figure.profile:not(#tree *)", tables, groups, "the other rows");
});
