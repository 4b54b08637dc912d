// From a figure of the trial balance to its entries, calls, source file and approval. Each view reads the pack again,
// and holds one page of rows.
//
// A view is a title and sections. A section has `facts` or a table. A cell is text, or `{ text, to }`, where `to`
// names another view.

import { counted } from "../findings.mjs";
import { accountOf, CLEARING, decimal, total, WHOLE_CURRENCIES } from "../money.mjs";
import { recordsOf } from "../reading.mjs";
import { askedSample, drawSample } from "../sample.mjs";

const PAGE_ROWS = 50;
const FIGURE_NAMES = ["Opening", "Debits", "Credits", "Closing"];

const grouped = (digits) => digits.replace(/\d(?=(\d{3})+\.)/g, "$&,");
/** Yen shows no decimals, unless the books hold some. */
let inWholeUnits = false;
const money = (cents) => grouped(decimal(cents, 2)).replace(/\.00$/, inWholeUnits ? "" : "$&");
const exactly = (nanos) => grouped(decimal(nanos, 9));
const link = (text, view, terms) => ({ text: String(text), to: { view, ...terms } });
const entryLink = (seq) => link(`Entry ${seq}`, "entry", { seq });
const adjustmentLink = (seq) => link(`Adjustment ${seq}`, "adjustment", { seq });
const callLink = (seq) => link(`Row ${seq}`, "call", { seq });
const factsOf = (title, facts, note) => ({
  title,
  note,
  facts: Object.entries(facts).filter(([, value]) => value !== null && value !== undefined),
});

const SOURCES = {
  rounding: "This entry makes the provider's month equal its exact usage, rounded once. It has no calls of its own.",
  invoice: "This entry brings the provider's month to its invoice, or offsets usage that came after that.",
};

/** One page of a list, with the count and the sum of all of it. */
class Listing {
  rows = [];
  count = 0;
  sum = 0n;

  constructor(asked) {
    [this.asked, this.skip] = [asked, asked.skip ?? 0];
  }

  add(amount, cells) {
    this.sum += amount;
    if (this.count++ >= this.skip && this.rows.length < PAGE_ROWS) this.rows.push(cells());
  }

  section(title, columns, note) {
    const { asked, skip, rows, count } = this;
    const turn = (text, to) => ({ text, to: { ...asked, skip: to } });
    const pages = [
      ...(count > PAGE_ROWS ? [`${skip + 1} to ${skip + rows.length} of ${count.toLocaleString("en-US")}`] : []),
      ...(skip ? [turn("Previous", skip - PAGE_ROWS)] : []),
      ...(skip + PAGE_ROWS < count ? [turn("Next", skip + PAGE_ROWS)] : []),
    ];
    return { title, note, columns, rows, pages };
  }
}

/** It has a method for each view. */
export class Tracer {
  constructor(pack, { balances, state }) {
    inWholeUnits = WHOLE_CURRENCIES.includes(state.get("setting currency"));
    [this.pack, this.balances] = [pack, balances];
  }

  async record(book, seq) {
    for await (const record of recordsOf(this.pack, book, { first: seq, last: seq })) return record;
  }

  async where(book, test) {
    const found = [];
    for await (const record of recordsOf(this.pack, book)) if (test(record)) found.push(record);
    return found;
  }

  async decision(seq) {
    let number = 0;
    for await (const line of this.pack.lines("chains/decisions.jsonl")) if (++number === seq) return JSON.parse(line);
  }

  committed(row, book) {
    return row.outputs.commits[book] ? recordsOf(this.pack, book, row.outputs.commits[book]) : [];
  }

  /** The lines of both chains that make up one figure. */
  async figure(asked) {
    const { code, figure } = asked;
    const [{ from, to }, list] = [this.balances, new Listing(asked)];
    const counts = (ts) => !(to && ts > to) && (figure === "Closing" || ts < from === (figure === "Opening"));
    const add = (record, named, debited, credited) => {
      const { seq, ts, amount_cents, provider, agent, model } = record;
      const line = (coding, other, cents) =>
        list.add(cents, () => [named(seq), ts, coding, other, provider, agent, model, money(cents)]);
      if (!counts(ts)) return;
      if (accountOf(debited) === code && figure !== "Credits") line(debited, credited, BigInt(amount_cents));
      if (accountOf(credited) === code && figure !== "Debits") {
        line(credited, debited, BigInt(figure === "Credits" ? amount_cents : -amount_cents));
      }
    };
    for await (const record of recordsOf(this.pack, "adjustments")) {
      add(record, adjustmentLink, record.debit_account, record.credit_account);
    }
    for await (const record of recordsOf(this.pack, "ledger")) add(record, entryLink, record.account, CLEARING);
    const columns = ["Posting", "Date", "Account", "Against", "Provider", "Agent", "Model", "Amount"];
    const note = `${counted(list.count, "line")}, adding up to ${money(list.sum)}. Adjustments come first.`;
    return { title: `${figure} of ${code}`, sections: [list.section("Entries and adjustments", columns, note)] };
  }

  async entry(asked) {
    const entry = await this.record("ledger", asked.seq);
    const row = await this.decision(entry.decision);
    const facts = {
      Date: entry.ts,
      Amount: money(entry.amount_cents),
      Debit: entry.gl,
      Credit: CLEARING,
      ...this.whose(entry),
      "Day of usage": entry.usage_day,
      Position: link(`Position ${entry.position}`, "position", { seq: entry.position }),
      Hash: entry.hash,
    };
    const sections = [factsOf("The entry", facts, SOURCES[entry.source])];
    if (entry.source === "llm") sections.push(await this.calls(asked, entry, row));
    if (entry.source === "invoice")
      sections.push(...(await this.invoices(entry.provider, entry.usage_day.slice(0, 7))));
    return { title: `Entry ${entry.seq}`, sections: [...sections, ...(await this.origin(row))] };
  }

  whose({ provider, agent, principal, model, policy }) {
    return { Provider: provider, Agent: agent, Principal: principal, Model: model, "Rule or part": policy };
  }

  async calls(asked, entry, row) {
    const list = new Listing(asked);
    for await (const call of this.committed(row, "usage")) {
      if (call.position !== entry.position || call.day !== entry.usage_day) continue;
      const { seq, at, day, identity, effect, input_tokens, output_tokens, nanos } = call;
      list.add(BigInt(nanos), () => [
        callLink(seq),
        at ?? day,
        identity,
        effect,
        input_tokens,
        output_tokens,
        exactly(nanos),
      ]);
    }
    const note =
      `${counted(list.count, "usage row")}, adding up to exactly ${exactly(list.sum)}. An entry is its position's ` +
      "total so far, rounded, less what was already posted, so it can carry a fraction over from earlier calls.";
    return list.section("Its calls", ["Call", "When", "Id", "Effect", "Tokens in", "Tokens out", "Amount"], note);
  }

  async call({ seq }) {
    const call = await this.record("usage", seq);
    const [position, row] = [await this.record("positions", call.position), await this.decision(call.decision)];
    const facts = {
      When: call.at ?? call.day,
      "Exact amount": exactly(call.nanos),
      Effect: call.effect,
      "Takes back or restores": call.original && callLink(call.original),
      Feed: call.feed,
      Id: call.identity,
      Account: position.account,
      ...this.whose(position),
      "Tokens in": call.input_tokens,
      "Tokens out": call.output_tokens,
      Item: call.item,
      "Price and rate": call.detail,
      Position: link(`Position ${position.seq}`, "position", { seq: position.seq }),
    };
    let note = "No entry was due that day: the position's rounded total did not move.";
    for await (const entry of this.committed(row, "ledger")) {
      if (entry.position !== call.position || entry.usage_day !== call.day) continue;
      [facts[`Posted on ${entry.ts}`], note] = [entryLink(entry.seq), undefined];
    }
    return { title: `Usage row ${seq}`, sections: [factsOf("The call", facts, note), ...(await this.origin(row))] };
  }

  /** A month's spend with one account, provider, agent, principal and model, and where it was moved. */
  async position(asked) {
    const [position, list] = [await this.record("positions", asked.seq), new Listing(asked)];
    for await (const { position, adjustment, ts, from_account, to_account, amount_cents } of recordsOf(
      this.pack,
      "moves",
    )) {
      const moved = `Moved from ${from_account} to ${to_account}`;
      if (position === asked.seq) list.add(0n, () => [adjustmentLink(adjustment), ts, moved, money(amount_cents)]);
    }
    for await (const { position, seq, ts, account, amount_cents: cents } of recordsOf(this.pack, "ledger")) {
      if (position === asked.seq)
        list.add(BigInt(cents), () => [entryLink(seq), ts, `Posted to ${account}`, money(cents)]);
    }
    const facts = { Month: position.month, Account: position.account, ...this.whose(position) };
    const note = `Its entries add up to ${money(list.sum)}.`;
    const postings = list.section("Entries and adjustments", ["Posting", "Date", "What", "Amount"], note);
    return { title: `Position ${position.seq}`, sections: [factsOf("The position", facts), postings] };
  }

  async adjustment(asked) {
    const adjustment = await this.record("adjustments", asked.seq);
    const [row, list] = [await this.decision(adjustment.decision), new Listing(asked)];
    for await (const move of this.committed(row, "moves")) {
      if (move.adjustment !== adjustment.seq) continue;
      const { position: seq, provider, principal, model, amount_cents } = move;
      const position = seq ? link(`Position ${seq}`, "position", { seq }) : "No usage";
      list.add(BigInt(amount_cents), () => [position, provider, principal, model, money(amount_cents)]);
    }
    const [step] = await this.where("steps", (each) => each.adjustment === adjustment.seq);
    const facts = {
      Date: adjustment.ts,
      Amount: money(adjustment.amount_cents),
      Debit: adjustment.debit_gl,
      Credit: adjustment.credit_gl,
      Agent: adjustment.agent,
      "Month of usage": adjustment.month,
      "Step of the month-end run": step?.name,
      Hash: adjustment.hash,
    };
    const columns = ["Position", "Provider", "Principal", "Model", "Amount"];
    const moved = list.section(
      "What it moved",
      columns,
      `${counted(list.count, "part")}, adding up to ${money(list.sum)}.`,
    );
    const sections = [factsOf("The adjustment", facts), moved, ...(await this.origin(row))];
    return { title: `Adjustment ${adjustment.seq}`, sections };
  }

  async invoices(provider, month) {
    const found = await this.where("invoices", (invoice) => invoice.provider === provider && invoice.month === month);
    const voided = new Set(found.map((invoice) => invoice.voids));
    return found
      .filter((invoice) => invoice.voids === null)
      .map((invoice) =>
        factsOf(`Invoice ${invoice.number}${voided.has(invoice.seq) ? " (void)" : ""}`, {
          Total: money(invoice.total_cents),
          "Entered by": `${invoice.made_by}, ${invoice.made_at}`,
          Document: invoice.document_name,
          "In the pack": invoice.document_sha256 && `reports/invoices/${invoice.document_sha256}`,
        }),
      );
  }

  /** Where a decision row's records came from, and who approved them. */
  async origin(row) {
    const [sections, requests] = [[], (row.outputs.guarded ?? []).map((mark) => mark.request).filter(Boolean)];
    for await (const { seq, kind, name, sha256, format, feed, undoes } of this.committed(row, "imports")) {
      const [undone] = undoes ? await this.where("imports", (each) => each.decision === undoes) : [];
      const facts = { Import: `${seq} (${kind})`, Name: name, "SHA-256": sha256, Format: format, Feed: feed };
      facts["Takes out"] = undone && `Import ${undone.seq}, ${undone.name}`;
      const note = sha256 && "The file is not in the pack. Ask for it, and compare its SHA-256 with this one.";
      sections.push(factsOf("Source file", facts, note));
    }
    if (row.outputs.commits.usage && !sections.length) {
      sections.push(factsOf("Source file", {}, "There is none: this usage was sent to the server as it happened."));
    }
    for await (const outcome of this.committed(row, "outcomes")) requests.push(outcome.request);
    for (const seq of new Set(requests)) sections.push(await this.approval(seq));
    if (!requests.length)
      sections.push(factsOf("Approval", {}, "None was asked for: this posted without a request."));
    const facts = {
      By: row.agent,
      At: row.createdAt,
      Action: row.action,
      Reason: row.decisionReason,
      Hash: row.rowHash,
    };
    return [...sections, factsOf(`Recorded in decision row ${row.seq}`, facts)];
  }

  async approval(seq) {
    const request = await this.record("requests", seq);
    const [outcome] = await this.where("outcomes", (each) => each.request === seq);
    return factsOf("Approval", {
      Request: `${seq} (${request.kind})`,
      Amount: money(request.amount_cents),
      Reason: request.reason,
      Reverses: request.reverses && `Request ${request.reverses}`,
      "Asked by": `${request.requested_by}, ${request.requested_at}`,
      Outcome: outcome?.kind ?? "waiting",
      "Decided by": outcome && `${outcome.decided_by}, ${outcome.decided_at}`,
      Comment: outcome?.comment || null,
    });
  }

  async sample(asked) {
    const { of, seed, size, population, method, rows } = await drawSample(this.pack, askedSample(asked));
    const named = { entries: entryLink, calls: callLink, adjustments: adjustmentLink }[of];
    const facts = {
      Population: `${population.toLocaleString("en-US")}: the ${of} of ${this.balances.period}`,
      Seed: seed,
      Drawn: rows.length,
      Method: method,
      "With Node": `--sample ${size} --of ${of} --seed, followed by the seed`,
    };
    const others = Object.keys(rows[0] ?? {}).slice(3);
    const table = {
      title: "The items",
      columns: ["Item", "Date", ...others.map((name) => name[0].toUpperCase() + name.slice(1)), "Amount"],
      rows: rows.map((row) => [named(row.seq), row.date, ...others.map((name) => row[name]), grouped(row.amount)]),
    };
    return { title: `Sample of ${of}`, sections: [factsOf("The draw", facts), table] };
  }
}

/** The trial balance as the check worked it out. Each figure leads to its lines. */
export function trialBalanceSection({ balances, state }) {
  const accounts = balances.rows(state);
  const rows = accounts.map(({ code, name, figures }) => [
    `${code} · ${name}`,
    ...figures.map((cents, at) => link(money(cents), "figure", { code, figure: FIGURE_NAMES[at] })),
  ]);
  return {
    title: `Trial balance for ${balances.period}, in ${state.get("setting currency")}`,
    columns: ["Account", ...FIGURE_NAMES],
    rows,
    total: ["Total", ...FIGURE_NAMES.map((_, at) => money(total(accounts.map(({ figures }) => figures[at]))))],
  };
}
