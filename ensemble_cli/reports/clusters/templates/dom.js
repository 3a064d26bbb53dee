"use strict";
// The one way in which scripts add to the page: users' text only ever becomes text nodes and attribute values.
function appendElement(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function appendButton(parent, text, listener, attributes = {}) {
  const button = appendElement(parent, "button", { type: "button", ...attributes }, text);
  button.addEventListener("click", listener);
  return button;
}

const formatInteger = (value) => value.toLocaleString("en");
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
const toSvgPoint = (svg, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
