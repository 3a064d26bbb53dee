// The readout of a consensus heat map: the two clusters under the pointer, and the mean of their block.
for (const svg of document.querySelectorAll("svg[data-block-means]")) {
  const spans = JSON.parse(svg.dataset.spans);
  const percentages = atob(svg.dataset.blockMeans);
  const findSpan = (position) => spans.findIndex(([, start, length]) => start <= position && position <= start + length + 0.1);
  addReadout(svg.closest("figure"), (event) => {
    const { x, y } = toSvgPoint(svg, event);
    const [row, column] = [y, x].map(findSpan);
    if (row < 0 || column < 0) return "";
    const pairs = row === column ? `Within ${spans[row][0]}` : `Between ${spans[row][0]} and ${spans[column][0]}`;
    const percentage = percentages.charCodeAt(row * spans.length + column);
    return percentage > 100 ? `${pairs}: only one row is shown.` : `${pairs}: ${percentage}% on average.`;
  });
}
