// The walk along the decision chain, and through it along every book.

import { AccessReport } from "./access.mjs";
import { COLUMNS } from "./columns.mjs";
import { Approvals, Balances, cellOf, Copy, LOG_COLUMNS, textCell, titleOf } from "./copies.mjs";
import { demand } from "./findings.mjs";
import {
  canonical,
  DECISION_FIELDS,
  DECISION_GENESIS,
  decisionHash,
  newSha256,
  SPEND_CHAINS,
  SPEND_GENESIS,
  spendHash,
} from "./hashing.mjs";
import { CLEARING } from "./money.mjs";
import { byColumn, demandNoMore, nextLine, parseObject, parseRecord, pick, required, words } from "./reading.mjs";
import { REWORKED_BOOKS, Reworking } from "./reworking.mjs";

/** One table of records. Each run of them must have the digest that a decision row holds for it. */
class Book {
  constructor(source, name, onRecord) {
    this.name = name;
    this.columns = source.index.books[name];
    const known = COLUMNS.get(name) ?? [];
    const fits = (column, at) => typeof column === "string" && column === (known[at] ?? column);
    demand(Array.isArray(this.columns) && this.columns.every(fits), `The columns of ${name} are wrongly named.`);
    demand(this.columns.length >= known.length, `The columns of ${name} are wrongly named.`);
    this.namesKnown = this.columns.length <= known.length;
    this.lines = required(source, `records/${name}.jsonl`);
    this.copy = new Copy(source, `tables/${name}.csv`, this.columns.map(titleOf));
    this.onRecord = onRecord;
    this.seq = 0;
  }

  async take(commit, decision) {
    const { first, last, sha256 } = pick(commit, ["first", "last", "sha256"], `A commit in decision row ${decision}`);
    const run = `${this.name} ${first === last ? first : `${first} to ${last}`}`;
    demand(first === this.seq + 1 && last >= first, `Decision row ${decision} commits ${run}, which is out of order.`);
    const digest = newSha256();
    let stray = null;
    while (this.seq < last) {
      const what = `Record ${++this.seq} of ${this.name}`;
      const line = await nextLine(this.lines);
      const values = line === undefined ? [] : parseRecord(line, what);
      demand(values?.[0] === this.seq, `${what} is missing, though decision row ${decision} committed it.`);
      demand(values.length === this.columns.length, `${what} has the wrong number of values.`);
      if (this.columns[1] === "decision" && values[1] !== decision) stray ??= what;
      digest.update(`${this.seq === first ? "[" : ","}${line}`);
      if (this.onRecord) await this.onRecord(byColumn(this.columns, values));
      if (this.copy.lines) await this.copy.expect(values.map((value, at) => cellOf(this.columns[at], value)));
    }
    const same = digest.update("]").digest("hex") === sha256;
    demand(same, `Records were changed: ${run} no longer match their digest in decision row ${decision}.`);
    demand(!stray, `${stray} names another decision row than ${decision}, which committed it.`);
  }

  async finish() {
    const ended = (await nextLine(this.lines)) === undefined;
    demand(ended, `No decision row commits the ${this.name} records after number ${this.seq}.`);
    await this.copy.finish();
  }
}

const DESCRIPTIVE = words("source model agent principal policy");

/** The ledger or the adjustments, read in step with the records that tie each row to a decision row. */
class SpendChain {
  constructor(source, name, balances) {
    Object.assign(this, SPEND_CHAINS[name], { name, balances, seq: 0, hash: SPEND_GENESIS });
    this.keys = [...this.body, "seq", "prev_hash", "hash"];
    this.lines = required(source, `chains/${name}.jsonl`);
  }

  async step(record) {
    const what = `${this.noun} ${++this.seq}`;
    const line = await nextLine(this.lines);
    const row = line === undefined ? null : parseObject(line, what);
    demand(row?.seq === this.seq, `${what} is missing or out of order.`);
    demand(row.prev_hash === this.hash, `${what} does not link to the one before it.`);
    this.hash = spendHash(this.hash, pick(row, this.body, what));
    demand(row.hash === this.hash, `${what} was changed: its contents do not match its hash.`);
    demandNoMore(line, row, this.keys, JSON.stringify(row), what);
    demand(record.hash === this.hash, `${what} is not the one that its decision row committed.`);

    const [debit, credit] = row.lines;
    const balanced = debit.debit === row.amount && credit.credit === row.amount && !debit.credit && !credit.debit;
    demand(row.lines.length === 2 && balanced, `${what} does not debit and credit its amount.`);
    const [cents, debited, credited] = [centsOf(row.amount, what), codeOf(debit.gl), codeOf(credit.gl)];
    const agrees =
      record.ts === row.ts &&
      String(record.amount_cents) === String(cents) &&
      (record.debit_account ?? record.account) === debited &&
      (record.credit_account ?? CLEARING) === credited;
    demand(agrees, `${what} differs from its record in date, amount or account.`);
    const alike = DESCRIPTIVE.every((name) => record[name] === row[name]);
    demand(alike && !record.attributed === !row.attributed, `${what} differs from its record in whose spend it is.`);
    this.balances.post(row.ts, debited, credited, cents);
  }

  expectHead(head, decision) {
    const same = head?.seq === this.seq && head.hash === this.hash;
    demand(same, `Decision row ${decision} does not name the head at which the ${this.name} then stood.`);
  }

  async finish() {
    const ended = (await nextLine(this.lines)) === undefined;
    demand(ended, `No decision row commits ${this.noun.toLowerCase()} ${this.seq + 1}.`);
  }
}

const codeOf = (label) => label.split(" · ")[0];

/** From the digits of the amount, so that no sum is ever taken in floating point. */
function centsOf(amount, what) {
  const digits = /^(-?\d+)(?:\.(\d\d?))?$/.exec(JSON.stringify(amount));
  demand(digits, `${what} has an amount that is not in whole cents.`);
  return BigInt(digits[1] + (digits[2] ?? "").padEnd(2, "0"));
}

/** Walks the decision chain, and through it every book. `onRow` sees each row once it has passed. */
export async function walk(source, chainId, onRow) {
  const [balances, approvals, state] = [new Balances(source.index.period), new Approvals(), new Map()];
  const chains = Object.keys(SPEND_CHAINS).map((name) => new SpendChain(source, name, balances));
  const documents = new Map();
  const listeners = new Map([
    ...chains.map((chain) => [chain.name, (record) => chain.step(record)]),
    ["requests", (record) => approvals.requested(record)],
    ["outcomes", (record) => approvals.decided(record)],
    ["invoices", ({ seq, document_sha256 }) => document_sha256 && documents.set(document_sha256, seq)],
  ]);
  const names = Object.keys(source.index.books);
  const [reworking, access] = [new Reworking(), new AccessReport()];
  const hearing = (name) => {
    const [listener, reworks] = [listeners.get(name), REWORKED_BOOKS.includes(name)];
    if (!reworks) return listener;
    return (record) => {
      reworking.see(name, record);
      return listener?.(record);
    };
  };
  const books = new Map(names.map((name) => [name, new Book(source, name, hearing(name))]));
  const log = new Copy(source, "tables/decisions.csv", LOG_COLUMNS);

  const head = { seq: 0, rowHash: DECISION_GENESIS };
  for await (const line of required(source, "chains/decisions.jsonl")) {
    const what = `Decision row ${++head.seq}`;
    const row = parseObject(line, what);
    const fields = pick(row, DECISION_FIELDS, what);
    demand(row.seq === head.seq, `${what} is missing or out of order.`);
    demand(row.chainId === chainId, `${what} belongs to the chain ${row.chainId}, not to ${chainId}.`);
    demand(row.prevHash === head.rowHash, `${what} does not link to the one before it.`);
    const body = canonical(fields);
    head.rowHash = decisionHash(body);
    demand(row.rowHash === head.rowHash, `${what} was changed: its contents do not match its hash.`);
    demandNoMore(line, row, [...DECISION_FIELDS, "rowHash"], `${body.slice(0, -1)},"rowHash":"${row.rowHash}"}`, what);

    // Any other row is an application's own. It may hold anything, and has no bearing on the books.
    if (typeof row.action === "string" && row.action.startsWith("veritally.")) {
      const outputs = pick(row.outputs, ["commits", "heads", "state"], what);
      for (const name of new Set([...REWORKED_BOOKS, ...Object.keys(outputs.commits)])) {
        if (!Object.hasOwn(outputs.commits, name)) continue;
        demand(books.has(name), `${what} commits records of ${name}, a book that the evidence leaves out.`);
        await books.get(name).take(outputs.commits[name], row.seq);
      }
      for (const chain of chains) chain.expectHead(outputs.heads[chain.name], row.seq);
      for (const [key, value] of Object.entries(outputs.state)) state.set(key, value);
      reworking.settle(row, state);
      access.see(row);
    }
    await log.expect(LOG_COLUMNS.map((name) => textCell(row[name])));
    onRow(row);
  }

  demand(head.seq > 0, "The decision chain has no rows.");
  const announced = source.index.head;
  const asAnnounced = announced.seq === head.seq && announced.rowHash === head.rowHash;
  demand(
    asAnnounced,
    `The decision chain ends at row ${head.seq}, not at the head announced for row ${announced.seq}.`,
  );
  for (const reader of [...chains, ...books.values(), log]) await reader.finish();
  await balances.compare(source, state);
  await approvals.compare(source);
  await access.compare(source);
  await source.checkDocuments?.(documents);
  return { head, chains, books, balances, state, documents, reworking };
}
