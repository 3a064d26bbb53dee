// The numbers of the cluster report.
const data = JSON.parse(document.getElementById("data").textContent);
const getColour = (index) => data.palette[index % data.palette.length];

function appendDot(parent, colour) {
  appendElement(parent, "span", { class: "dot", style: `background: ${colour}` });
}
