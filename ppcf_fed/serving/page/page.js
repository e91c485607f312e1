// Whatever comes from the release or the patient is set as text, never as HTML.
const PATIENCE_MS = 60_000;
const DOUBLE_TAP_MS = 600;
const SHEET_PX = 945; // 250 mm
const TYPE_SIZES_PT = [10, 9.5, 9, 8.5, 8, 7.5, 7, 6.5];
const ASK_STAFF = "If this goes on, tell whoever gave you this page.";
const KEY_FAULTS = {
  401: "This access key is not accepted. Check that you copied all of it, or ask whoever gave you this page for a key.",
  403: "This access key is used up. Ask whoever gave it to you for a new one.",
};

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const [form, result, key] = ["patient", "result", "key"].map(byId);
const chance = byId("options").dataset.chance;
const labels = new Map(all("[data-input]").map(({ dataset }) => [dataset.input, dataset.label]));
const controls = (selector) => new Map(all(selector).map((each) => [each.closest(".field").dataset.column, each]));
const [values, ticks] = [".value", ".fixed"].map(controls);

let consultation = secret(); // under which a tick does not spend the key's budget again
let answered = false; // whether the details in the form have had an answer
let pending = null; // the question that is under way

function secret() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-").padEnd(16);
}

// Asking

async function ask({ focus }) {
  pending?.abort();
  const own = (pending = new AbortController());
  const fixed = [...ticks.keys()].filter((name) => ticks.get(name).checked);
  clearProblems();
  waiting(true);
  const timer = setTimeout(() => own.abort(), PATIENCE_MS);
  const [response, reply] = await send(fixed, own.signal).catch(() => []);
  clearTimeout(timer);
  if (own !== pending) return;
  pending = null;
  waiting(false);
  result.hidden = !response?.ok;
  if (!response?.ok) return showProblem(response, reply, own.signal.aborted);
  answered = true;
  show(reply, fixed);
  if (focus) bringUp(byId("decision"), "start");
}

async function send(fixed, signal) {
  const patient = Object.fromEntries([...values].map(([name, control]) => [name, control.value]));
  const body = JSON.stringify({ patients: [patient], fixed, consultation, words: true });
  const headers = { "Content-Type": "application/json", "Page-Edition": document.body.dataset.edition };
  // A key is often pasted with the quotes or the sentence around it.
  if (key) headers.Authorization = `Bearer ${key.value.match(/ppcf_[\w-]+/) ?? ""}`;
  const response = await fetch("explain", { method: "POST", headers, body, signal });
  return [response, await response.json()];
}

function waiting(is) {
  // The old answer cannot be read or printed, but keeps its room, so that nothing moves under a finger.
  result.ariaBusy = is;
  byId("status").textContent = is ? "Waiting for the answer…" : "";
}

function withdraw() {
  pending?.abort();
  [pending, answered] = [null, false];
  waiting(false);
  result.hidden = byId("problem").hidden = true;
}

// Problems

function showProblem(response, reply, late) {
  const status = response?.status;
  const faults = Object.entries(reply?.fields ?? {}).map(([name, text]) => [values.get(name), text]);
  if (key && status in KEY_FAULTS) faults.push([key, KEY_FAULTS[status]]);
  for (const [control, text] of faults) setFault(control, text);
  if (faults.length) return bringUp(faults[0][0], "center");
  const troubles = {
    403: "This page does not answer at this address. Ask whoever gave it to you for the right one.",
    409: "The model was replaced since you opened this page, and its form has changed. Load the new one, and fill it in again.",
    422: `These details could not be read. Check each of them. ${ASK_STAFF}`,
    429: `This access key is busy. Wait ${response?.headers.get("Retry-After") ?? 60} s, and try again.`,
  };
  const otherwise = late ? "No answer came in time." : "No answer came. Check your connection.";
  byId("trouble").textContent = troubles[status] ?? `${otherwise} Your details are still in the form. ${ASK_STAFF}`;
  byId("retry").hidden = status === 409;
  byId("reload").hidden = status !== 409;
  byId("problem").hidden = false;
  bringUp(byId("problem"), "center");
}

function setFault(control, text) {
  control.ariaInvalid = Boolean(text);
  Object.assign(byId(`${control.id}-fault`), { textContent: text, role: text ? "alert" : null });
}

function clearProblems() {
  for (const control of all("[aria-invalid=true]")) setFault(control, "");
  byId("problem").hidden = true;
}

function bringUp(target, block) {
  target.focus({ preventScroll: true });
  const { top, bottom } = target.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight / 2) target.scrollIntoView({ block });
}

// The answer

function show({ release, model, threshold, results: [found], words: [words] }, fixed) {
  const risks = [found, ...found.counterfactuals].map(({ risk }) => risk);
  const scale = Math.min(1, 1.2 * Math.max(threshold, ...risks));
  const riskBar = (risk, text, name, good) =>
    risk === null ? "" : bar(`${name}: ${text}`, risk / scale, good ? "good" : "bad", threshold / scale);

  result.classList.toggle("favourable", words.favourable);
  fill("decision", `The decision: ${words.decision}`);
  fill("score", words.score, words.favourable ? ` ${words.reason}` : "");
  fill("own", riskBar(found.risk, words.risk, `Your ${chance} now`, words.favourable));
  const notices = [...words.doubts, words.close_call, words.blanks].filter(Boolean);
  fill("notices", ...notices.map((text) => element("li", "", text)));

  byId("reasons").hidden = !words.factors.length;
  fill("factors-heading", words.factors_heading);
  const effects = found.factors.map(({ effect }) => Math.abs(effect));
  fill("factors", ...words.factors.map((text, at) => bar(text, effects[at] / scale, "factor")));

  const options = words.options.map((option, at) => {
    const { risk, confidence, fragile } = found.counterfactuals[at];
    return element(
      "li",
      "",
      changesTable(option.changes, words.favourable),
      riskBar(risk, option.risk, `${chance} then`, !words.favourable),
      option.confidence ? bar(`Confidence: ${option.confidence}`, confidence, fragile ? "bad" : "sure") : "",
      ...option.cautions.map((text) => element("p", "caution", text)),
      words.favourable ? "" : ruleOut(option.changes),
    );
  });
  fill("options", ...options);
  fill("options-heading", options.length ? `${words.options_heading}:` : "");
  const oneIsEnough = words.favourable ? "" : "Each option is enough by itself.";
  fill("legend", options.length ? `${oneIsEnough} ${words.about_confidence ?? ""}`.trim() : "");
  fill("reason", words.favourable ? "" : (words.reason ?? ""));
  fill("kept", fixed.length ? `You said that you cannot change: ${fixed.map((name) => labels.get(name)).join(", ")}.` : "");
  fill("undo", ...fixed.map((name) => tickButton(name, false, `Undo: ${labels.get(name)}`)));

  for (const row of all("[data-input]")) row.querySelector("dd").textContent = words.inputs[row.dataset.input];
  const when = new Date().toLocaleString(undefined, { dateStyle: "long", timeStyle: "long" });
  fill("source", `Asked on ${when}. ${words.promise} Release ${release}.`, model ? ` Model ${model}.` : "");
}

function ruleOut(changes) {
  const names = changes.filter(({ column, follows }) => !follows && ticks.has(column)).map(({ column }) => column);
  const buttons = names.map((name) =>
    Object.assign(tickButton(name, true, labels.get(name)), { ariaLabel: `I can't change ${labels.get(name)}` }),
  );
  return element("p", "rule-out", ...(names.length ? ["I can't change:", ...buttons] : []));
}

function changesTable(changes, warning) {
  const row = (tag, ...texts) => element("tr", "", ...texts.map((text) => element(tag, "", text)));
  const part = (follows, ...headings) => {
    const rows = changes
      .filter((change) => change.follows === follows)
      .map(({ column, before, after }) => row("td", labels.get(column), before, after));
    return rows.length ? element("tbody", follows ? "follows" : "done", row("th", ...headings), ...rows) : "";
  };
  return element(
    "table",
    "",
    part(false, warning ? "If this changed" : "What you change", "Now", "Then"),
    part(true, "What follows", "", "Expected"),
  );
}

function bar(text, share, kind, mark) {
  const track = element("span", `track ${kind}`, mark ? element("span", "mark") : "");
  track.ariaHidden = true; // the text beside it says the same
  track.style.setProperty("--share", `${100 * share}%`);
  if (mark) track.style.setProperty("--mark", `${100 * mark}%`);
  return element("p", "bar", element("span", "", text), track);
}

function tickButton(name, checked, text) {
  const button = element("button", "", text);
  button.addEventListener("click", () => {
    ticks.get(name).checked = checked;
    ask({ focus: true });
  });
  return button;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function fill(id, ...children) {
  byId(id).replaceChildren(...children);
}

// What the patient does

function detailsChanged() {
  // What is shown must be about the details in the form, and these may be another patient's.
  if (!answered && !pending) return;
  withdraw();
  const ticked = [...ticks.values()].filter(({ checked }) => checked);
  if (!ticked.length) return;
  for (const tick of ticked) tick.checked = false;
  fill("status", "The details have changed, so the ticks at “I can't change this” were cleared.");
}

function startAnew() {
  withdraw();
  clearProblems();
  const kept = key?.value;
  form.reset();
  if (key) key.value = kept;
  consultation = secret();
  bringUp(all(".value")[0], "center");
}

function ignoreSecondTap(event) {
  // It would untick a box, or land on whatever the answer has put under the finger.
  if (event.detail > 1 && event.target.closest(".tick")) event.preventDefault();
  if (!event.detail || !event.target.closest("button")) return;
  document.body.classList.add("tapped");
  setTimeout(() => document.body.classList.remove("tapped"), DOUBLE_TAP_MS);
}

function fitToOneSheet() {
  byId("paper").media = "all"; // only what is laid out can be measured
  for (const size of TYPE_SIZES_PT) {
    document.body.style.setProperty("--type", `${size}pt`);
    if (document.body.offsetHeight <= SHEET_PX) break;
  }
  byId("paper").media = "print";
}

addEventListener("beforeprint", fitToOneSheet);
document.addEventListener("click", ignoreSecondTap, { capture: true });
form.addEventListener("submit", (event) => {
  event.preventDefault();
  ask({ focus: true });
});
form.addEventListener("input", ({ target }) => {
  if (target.matches(".value")) detailsChanged();
  if (!target.matches(".fixed")) setFault(target, "");
  else if (answered || pending) ask({ focus: !answered });
});
for (const button of all(".anew")) button.addEventListener("click", startAnew);
byId("retry").addEventListener("click", () => ask({ focus: true }));
byId("reload").addEventListener("click", () => location.reload());
byId("print").addEventListener("click", () => print());
