// The search for a row of the map, by its id or its number.
const [searchBox, searchResult] = ["search", "search-result"].map((id) => document.getElementById(id));
const MAX_LISTED_MATCHES = 5;
const hasNumericIds = 2 * (map.ids ?? []).filter((id) => /^\d+$/.test(id)).length > xs.length;

// Return the dots with exactly this id, and those whose id contains it in any case.
function findIds(query) {
  const rows = [...(map.ids ?? []).keys()];
  // The page has only the start of a long id, followed by an ellipsis.
  const isExact = (id) => id === query || (id.endsWith("…") && query.startsWith(id.slice(0, -1)));
  const exactRows = rows.filter((row) => isExact(map.ids[row]));
  return { exactRows, partialRows: rows.filter((row) => map.ids[row].toLowerCase().includes(query.toLowerCase())) };
}

function describeAbsentRow(subject) {
  return `${subject} is not in the sample of ${formatCount(xs.length, "row")} that the map shows. labels.csv has every row.`;
}

function searchRows() {
  const query = searchBox.value.trim();
  searchResult.replaceChildren();
  pinRow(null);
  if (!query) return;
  const [, prefix, digits] = query.match(/^(row\s*)?(\d+|\d{1,3}(?:,\d{3})+)$/i) ?? [];
  const rowNumber = Number(digits?.replaceAll(",", ""));
  const numberedRow = map.rowNumbers.indexOf(rowNumber);
  const { exactRows, partialRows } = findIds(query);
  const sentences = [];
  // An id that only resembles the query, or a row with it as its number, must not pass for the row with that id.
  const isIdQuery = map.ids && (!digits || (hasNumericIds && !prefix));
  if (isIdQuery && !exactRows.length) {
    sentences.push(xs.length === map.rowCount ? `No row has the id “${query}”.` : describeAbsentRow(`The id “${query}”`));
  }
  if (digits && !isIdQuery && numberedRow < 0 && !exactRows.length) {
    if (rowNumber < 1 || rowNumber > map.rowCount) sentences.push(`The rows are numbered from 1 to ${formatInteger(map.rowCount)}.`);
    else sentences.push(describeAbsentRow(`Row ${formatInteger(rowNumber)}`));
  }
  if (!digits && !map.ids) sentences.push("This report has no ids, so enter a row number. It shows ids only from --id-column.");
  const rows = [...new Set([...exactRows, ...(numberedRow < 0 ? [] : [numberedRow]), ...(isIdQuery && !exactRows.length ? partialRows : [])])];
  const isFound = rows.length > 0 && !sentences.length;
  if (rows.length) sentences.push(isFound ? "Found:" : "Similar:");
  appendElement(searchResult, "span", { class: isFound ? "" : "caution" }, sentences.join(" "));
  for (const row of rows.slice(0, MAX_LISTED_MATCHES)) {
    appendButton(searchResult, map.ids?.[row] ? `${map.ids[row]} (row ${map.rowNumbers[row]})` : getRowName(row), () => pinRow(row));
  }
  if (rows.length > MAX_LISTED_MATCHES) appendElement(searchResult, "span", {}, `and ${formatInteger(rows.length - MAX_LISTED_MATCHES)} more`);
  if (isFound) pinRow(rows[0]);
}

searchBox.addEventListener("input", searchRows);
