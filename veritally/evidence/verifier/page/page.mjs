// What the reader sees. Text from a pack enters the page only as text nodes, never as markup.

import { printable } from "../findings.mjs";

const VERDICTS = {
  intact: ["INTACT", "The records in this pack agree with their hashes and with each other."],
  failed: ["FAILED", "Do not rely on this evidence."],
  unchecked: ["NOT CHECKED", "The check could not be finished. This is no sign of tampering, and no pass."],
};
const NUMBER_COLUMNS = ["Opening", "Debits", "Credits", "Closing", "Amount", "Tokens in", "Tokens out"];

const part = (id) => document.getElementById(id);
const workerUrl = URL.createObjectURL(new Blob([part("worker").textContent], { type: "text/javascript" }));

/** `trail` is the views that led to the one shown. */
let [files, worker, trail] = [[], null, []];
let awaited = { id: 0 };

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of [children].flat()) {
    if (child !== null && child !== undefined) made.append(child instanceof Node ? child : printable(String(child)));
  }
  return made;
}

/** Only the latest question is answered. */
function ask(asked) {
  return new Promise((resolve, reject) => {
    awaited = { id: awaited.id + 1, resolve, reject };
    worker.postMessage({ id: awaited.id, asked });
  });
}

function startWorker() {
  worker?.terminate();
  worker = new Worker(workerUrl);
  worker.onerror = () => awaited.reject(new Error("This browser could not run the check. Use a current one."));
  worker.onmessage = ({ data }) => {
    if (data.progress) part("progress").value = data.progress;
    else if (data.id !== awaited.id) return;
    else if (data.answer) awaited.resolve(data.answer);
    else awaited.reject(new Error(data.refusal));
  };
}

function knownFromElsewhere() {
  const lines = (id) => part(id).value.replaceAll("--head", "").split(/\s+/).filter(Boolean);
  const required = part("required").value;
  return {
    chain: part("chain").value.trim() || undefined,
    head: lines("heads"),
    block: lines("blocks"),
    "require-anchor": required === "any",
    through: required === "last" ? "last" : undefined,
  };
}

async function check() {
  startWorker();
  for (const id of ["result", "books", "view"]) part(id).hidden = true;
  part("verdict").textContent = "";
  part("chosen").textContent = printable(`Checking ${files.map((file) => file.name).join(", ")}…`);
  Object.assign(part("progress"), { value: 0, hidden: false });
  const unchecked = (error) => ({ verdict: "unchecked", problems: [error.message] });
  showResult(await ask({ files, known: knownFromElsewhere() }).catch(unchecked));
}

function showResult(result) {
  const [word, meaning] = VERDICTS[result.verdict];
  const reach = result.witnessedThrough
    ? `Bitcoin witnesses them through decision row ${result.witnessedThrough} of ${result.head.seq}.`
    : "No Bitcoin anchor was confirmed, so this alone does not show that they were never rewritten.";
  const names = files.map((file) => file.name).join(", ");
  const facts = [["Checked", `${names}, on ${new Date().toISOString().slice(0, 16).replace("T", " at ")} UTC`]];
  if (result.valid) {
    const head = `${result.head.seq}:${result.head.rowHash}`;
    facts.push(["Books of", result.name], ["Chain id", result.chainId], ["Head to keep for next time", head]);
  }
  const list = (title, lines = []) =>
    lines.length
      ? [
          element("h2", title),
          element(
            "ul",
            lines.map((line) => element("li", line)),
          ),
        ]
      : [];
  part("progress").value = 1;
  part("chosen").textContent = "";
  part("result").className = result.verdict;
  part("meaning").textContent = result.valid ? `${meaning} ${reach}` : meaning;
  part("findings").replaceChildren(
    factList(facts),
    ...list(result.verdict === "failed" ? "What is wrong" : "What stopped the check", result.problems),
    ...list("What was checked", result.confirmed),
    ...list("What was not checked", result.notConfirmed),
  );
  part("balances").replaceChildren(...(result.valid ? [section(result.trialBalance, () => 0)] : []));
  [part("result").hidden, part("books").hidden] = [false, !result.valid];
  part("verdict").textContent = word;
}

/** `depth` gives how much of the trail is kept when a link is followed. */
function cell(value, depth) {
  if (!value?.to) return value;
  return element("button", value.text, { type: "button", className: "link", onclick: () => follow(value.to, depth()) });
}

function factList(facts, depth) {
  return element(
    "dl",
    facts.flatMap(([name, value]) => [element("dt", name), element("dd", cell(value, depth))]),
  );
}

function section({ title, note, facts, columns, rows, total, pages = [] }, depth) {
  const row = (tag, cells) => {
    const className = (at) => (NUMBER_COLUMNS.includes(columns[at]) ? "number" : "");
    return element(
      "tr",
      cells.map((value, at) => element(tag, cell(value, depth), { className: className(at) })),
    );
  };
  const table = () =>
    element("table", [
      element("thead", row("th", columns)),
      element(
        "tbody",
        rows.map((cells) => row("td", cells)),
      ),
      total && element("tfoot", row("td", total)),
    ]);
  const turns = pages.map((page) =>
    element(
      "span",
      cell(page, () => trail.length - 1),
    ),
  );
  return element("section", [
    element("h3", title),
    note ? element("p", note, { className: "muted" }) : null,
    facts ? factList(facts, depth) : element("div", table(), { className: "scroll" }),
    turns.length ? element("p", turns, { className: "row" }) : null,
  ]);
}

async function follow(asked, depth) {
  part("view").hidden = false;
  part("view").ariaBusy = "true";
  part("title").textContent = "Reading the pack…";
  part("view").scrollIntoView();
  const refused = (error) => ({ title: error.message, sections: [] });
  const view = await ask(asked).catch(refused);
  trail = [...trail.slice(0, depth), { text: view.title, to: asked }];
  part("trail").replaceChildren(
    ...trail.slice(0, -1).map((step, at) =>
      element(
        "span",
        cell(step, () => at),
      ),
    ),
  );
  part("title").textContent = printable(view.title);
  part("sections").replaceChildren(...view.sections.map((each) => section(each, () => trail.length)));
  part("view").ariaBusy = "false";
  part("title").focus({ preventScroll: true });
  part("view").scrollIntoView();
}

function choose(chosen) {
  if (chosen.length === 0) return;
  files = [...chosen];
  // Otherwise a new file of the same name would leave the old verdict standing.
  part("file").value = "";
  check();
}

const onSubmit = (id, action) =>
  part(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });

part("file").addEventListener("change", (event) => choose(event.target.files));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  choose(event.dataTransfer.files);
});
onSubmit("known", () => (files.length ? check() : part("file").click()));
onSubmit("draw", () =>
  follow({ view: "sample", of: part("of").value, size: part("size").value, seed: part("seed").value }, 0),
);
part("print").addEventListener("click", () => print());
