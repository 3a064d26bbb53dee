// The state of the page, which is kept in the fragment of its address so that links, Back and Reload restore it.
const addressListeners = [];
const partitionButtons = document.querySelectorAll("[data-choose]");
const offeredKs = [...document.querySelectorAll(".switch [data-k]")].map((element) => element.dataset.k);
const readAddress = () => new URLSearchParams(location.hash.slice(1));

// Return the parameter `name` if it is one of `choices`, and otherwise the first of them.
function getChoice(name, choices) {
  const value = readAddress().get(name);
  return choices.includes(value) ? value : choices[0];
}

const getSelectedK = () => getChoice("k", offeredKs);
const isResultSelected = () => getSelectedK() === offeredKs[0];

// Call `listener` now, and whenever one of the parameters `names` has changed.
function subscribe(names, listener) {
  let previousValues;
  function notifyIfChanged() {
    const values = JSON.stringify(names.map((name) => readAddress().get(name)));
    if (values === previousValues) return;
    previousValues = values;
    listener();
  }
  addressListeners.push(notifyIfChanged);
  notifyIfChanged();
}

function notifyListeners() {
  for (const listener of addressListeners) listener();
}

function updateAddress(changes) {
  location.hash = new URLSearchParams({ k: getSelectedK(), ...Object.fromEntries(readAddress()), ...changes });
  notifyListeners(); // the event "hashchange" comes only after the caller has returned
}

addEventListener("hashchange", notifyListeners);
for (const button of partitionButtons) button.addEventListener("click", () => updateAddress({ k: button.dataset.choose }));
subscribe(["k"], () => {
  const k = getSelectedK();
  for (const button of partitionButtons) button.setAttribute("aria-pressed", button.dataset.choose === k);
  for (const element of document.querySelectorAll("[data-k]")) element.hidden = element.dataset.k !== k;
});
