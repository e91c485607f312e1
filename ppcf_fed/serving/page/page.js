// Whatever comes from the release or the patient is set as text, never as HTML.
const byId = (id) => document.getElementById(id);
const form = byId("patient");
const fields = new Map(
  [...form.querySelectorAll("[data-column]")].map((field) => [
    field.dataset.column,
    { ...field.dataset, value: field.querySelector(".value"), fixed: field.querySelector(".fixed") },
  ]),
);
let latest = 0; // an answer to an earlier question is dropped
let asked = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask() {
  const turn = ++latest;
  asked = true;
  const patient = Object.fromEntries([...fields].map(([name, field]) => [name, field.value.value]));
  const fixed = [...fields.keys()].filter((name) => fields.get(name).fixed?.checked);
  const headers = { "Content-Type": "application/json" };
  if (byId("key")) headers.Authorization = `Bearer ${byId("key").value.trim()}`;
  let reply;
  try {
    const body = JSON.stringify({ patients: [patient], fixed, words: true });
    reply = await (await fetch("explain", { method: "POST", headers, body })).json();
  } catch {
    reply = { detail: "The provider could not be reached. Try again." };
  }
  if (turn !== latest) return false;
  byId("result").hidden = !reply.results;
  showProblem(reply.results ? "" : reply.detail);
  if (reply.results) show(reply, fixed);
  return Boolean(reply.results);
}

function showProblem(text) {
  // A fault names its column, and ends with a remedy that is meant for whoever keeps a file.
  for (const field of fields.values()) {
    const place = `patients, row 0, column ${field.quoted}:`;
    field.value.setAttribute("aria-invalid", text.includes(place));
    text = text.replaceAll(place, () => `${field.label}:`);
  }
  byId("problem").textContent = text
    .replaceAll("the schema's range", "the range")
    .replace(/, (or the range|or give the column|empty it).*/g, ".")
    .replace(/Give the column `date_order.*/g, "Write it like 1980-12-31.");
  form.querySelector("[aria-invalid=true]")?.focus();
}

function show({ release, results: [result], words: [words] }, fixed) {
  byId("decision").textContent = `The decision: ${words.decision}`;
  byId("score").textContent = words.score;
  byId("lead").hidden = !words.options.length;
  byId("options").replaceChildren(
    ...words.options.map((option, index) => optionItem(option, words.risk, result.counterfactuals[index].changes)),
  );
  byId("reason").textContent = result.reason ?? "";
  const kept = fixed.map((name) => fields.get(name).label).join(", ");
  byId("kept").textContent = kept && `You said that you cannot change: ${kept}.`;
  byId("inputs").replaceChildren(
    ...[...fields].map(([name, { label }]) =>
      element("tr", {}, element("th", { scope: "row" }, label), element("td", {}, words.inputs[name])),
    ),
  );
  byId("when").textContent = new Date().toLocaleString(undefined, { dateStyle: "long", timeStyle: "long" });
  byId("release").textContent = release;
}

function optionItem(option, before, changes) {
  const risks = `${byId("options").dataset.chance}: ${before} now; with this, ${option.risk}.`;
  const buttons = Object.keys(changes).map((name) => {
    const onclick = () => {
      fields.get(name).fixed.checked = true;
      askAndFocus();
    };
    return element("button", { type: "button", onclick }, `I can't change ${fields.get(name).label}`);
  });
  const lines = [element("p", {}, option.condition), ...(before ? [element("p", { className: "risks" }, risks)] : [])];
  return element("li", {}, ...lines, ...buttons);
}

async function askAndFocus() {
  if (await ask()) byId("decision").focus();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  askAndFocus();
});
form.addEventListener("input", (event) => {
  if (!event.target.matches(".fixed")) {
    // What is shown, or printed, must be about the details in the form.
    latest++;
    asked = false;
    byId("result").hidden = true;
  } else if (asked) ask();
});
byId("print").addEventListener("click", () => print());
