// Below a table or figure that is cut off, a line says that it goes on. Without this script none is cut off vertically.
function addOverflowHint(container) {
  const hint = appendElement(container.parentElement, "div", { class: "overflow-hint control", hidden: "" });
  container.after(hint);
  const text = appendElement(hint, "span");
  const button = appendButton(hint, "Show all rows", () => container.classList.remove("limited"));

  function update() {
    const { top } = container.getBoundingClientRect();
    const isLong = container.scrollHeight > container.clientHeight + 1;
    const isWide = container.scrollWidth > container.clientWidth + 1;
    const rows = isLong ? [...container.querySelectorAll("tbody tr")] : [];
    const rowsBelow = rows.filter((row) => row.getBoundingClientRect().bottom > top + container.clientHeight + 1).length;
    const parts = isWide ? ["↔ Scroll sideways for more"] : [];
    if (isLong) parts.unshift(rowsBelow ? `↓ ${formatCount(rowsBelow, "more row")} below` : "End of the table");
    text.textContent = parts.join(" · ");
    hint.hidden = !parts.length;
    button.hidden = !isLong;
    container.classList.toggle("continues", rowsBelow > 0);
  }

  container.classList.toggle("limited", container.classList.contains("tall"));
  container.addEventListener("scroll", update, { passive: true });
  new ResizeObserver(() => requestAnimationFrame(update)).observe(container);
  new MutationObserver(update).observe(container, { childList: true });
}

document.querySelectorAll(".scroll").forEach(addOverflowHint);
