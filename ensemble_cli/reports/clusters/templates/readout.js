// Show `describe(event)` in the readout of `figure` for a mouse or a finger, which cannot hover over a title.
function addReadout(figure, describe) {
  const readout = figure.querySelector(".readout");
  const prompt = readout.textContent;
  function showText(text) {
    readout.textContent = text || prompt;
    readout.classList.toggle("is-empty", !text);
  }
  for (const type of ["pointermove", "pointerdown"]) figure.addEventListener(type, (event) => showText(describe(event)));
  subscribe(["k", "node"], showText);
}
