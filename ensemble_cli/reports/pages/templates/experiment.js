// The page is complete without this script, which adds the copy buttons and the scroll indicators.

for (const details of document.querySelectorAll("details.latex")) {
  const source = details.querySelector("textarea");
  const button = document.createElement("button");
  const idleLabel = "Copy as LaTeX";
  button.type = "button";
  button.textContent = idleLabel;
  button.setAttribute("aria-live", "polite");
  button.addEventListener("blur", () => { button.textContent = idleLabel; });
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.value);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard access, so the reader copies the selection.
      details.open = true;
      source.select();
    }
  });
  details.before(button);
}

const overflowObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    target.parentElement.classList.toggle("is-overflowing", target.scrollWidth > target.clientWidth + 1);
  }
});
for (const container of document.querySelectorAll(".scroll-frame > .scroll")) {
  overflowObserver.observe(container);
  container.addEventListener("scroll", () => {
    const isAtEnd = container.scrollLeft + container.clientWidth >= container.scrollWidth - 1;
    container.parentElement.classList.toggle("is-at-end", isAtEnd);
  }, { passive: true });
}
