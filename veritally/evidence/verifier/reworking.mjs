// The entries and adjustments, worked out again. Hashes show that a posting was not changed; this shows that it was
// the right one. Each decision row's postings are compared with what its usage and its approved requests come to.

import { Bill, BillChange, FIRST_RELEASE, partKey, readBasis, TRUE_UP } from "./bills.mjs";
import { demand, Fault } from "./findings.mjs";
import {
  accountOf,
  addTo,
  decimal,
  firstDifference,
  magnitude,
  NANOS_PER_CENT,
  roundToCents,
  WHOLE_CURRENCIES,
} from "./money.mjs";
import { byColumn, DAY_MS, words } from "./reading.mjs";

/** In the order in which one decision row's records are needed. */
export const REWORKED_BOOKS = words(
  "positions requests outcomes usage ledger adjustments moves covers periods imports",
);

const UNALLOCATED = "6900";
const INVOICE_PARTS = [TRUE_UP, "tax and fees", "credits", "exchange difference"];
const POSTING_OUTCOMES = ["self-approved", "below threshold", "approved"];
const PLAN_COLUMNS = words(
  "position month provider agent principal model ts from_account to_account amount_cents part",
);
const SWEEPING_ALL = ["veritally.sweep", "veritally.period.close"];

const later = (a, b) => (a > b ? a : b);
const dimensionsOf = (row) =>
  JSON.stringify([row.source, row.provider, row.account, row.agent, row.principal, row.model, row.policy]);

/** Each usage row's amount and position, so that a reversal can be compared with its original. */
class UsageSeen {
  numbers = new BigInt64Array(1 << 12);

  add(seq, nanos, position) {
    if (2 * seq >= this.numbers.length) {
      const larger = new BigInt64Array(2 * this.numbers.length);
      larger.set(this.numbers);
      this.numbers = larger;
    }
    this.numbers[2 * seq] = nanos;
    this.numbers[2 * seq + 1] = BigInt(position);
  }

  has(seq, nanos, position) {
    return this.numbers[2 * seq] === nanos && this.numbers[2 * seq + 1] === BigInt(position);
  }
}

/** What one decision row did to one position. */
class PositionChange {
  /** The position's exact total after each run of usage rows of one day. */
  steps = [];
  entries = [];
  lastBooked = "";
  /** A restatement of an earlier day leaves open in which order the days were posted, and so where a cent fell. */
  unordered = false;
  reverses = false;

  constructor(position) {
    [this.position, this.postedBefore] = [position, position.posted];
  }

  /** Each day's entry brings the position up to its exact total so far, rounded. */
  fault({ smallest }) {
    const [due, posted] = [new Map(), new Map()];
    let reached = this.postedBefore;
    for (const { day, exact } of this.steps) {
      const cents = roundToCents(exact, smallest);
      addTo(due, day, cents - reached);
      reached = cents;
    }
    for (const { day, cents } of this.entries) addTo(posted, day, cents);
    const leeway = this.unordered && reached === this.position.posted ? smallest * BigInt(this.steps.length) : 0n;
    for (const day of [...due.keys(), ...posted.keys()]) {
      const [wanted, found] = [due.get(day) ?? 0n, posted.get(day) ?? 0n];
      if (magnitude(wanted - found) <= leeway) continue;
      const entry = this.entries.find((each) => each.day === day);
      return (
        `${entry ? `Ledger entry ${entry.seq} does not follow from the usage` : "Usage was not posted"}: on ${day}, ` +
        `position ${this.position.seq} comes to ${decimal(wanted, 2)}, but ${decimal(found, 2)} was posted.`
      );
    }
    return null;
  }
}

/** What one decision row holds. */
class Write {
  positions = new Map();
  bills = new Map();
  planned = { adjustments: new Map(), moves: new Map() };
  posted = { adjustments: new Map(), moves: new Map() };
  isImport = false;
  isReversal = false;

  constructor(firstOpenDay) {
    this.firstOpenDay = firstOpenDay;
  }

  position(position) {
    if (!this.positions.has(position)) this.positions.set(position, new PositionChange(position));
    return this.positions.get(position);
  }

  bill(bill) {
    if (!this.bills.has(bill)) this.bills.set(bill, new BillChange(bill));
    return this.bills.get(bill);
  }
}

const adjustmentKey = (request, ts, { month, agent }, from, to) =>
  JSON.stringify([request, from, to, ts, month, agent]);
const moveKey = (request, ts, { from_account, to_account, month, agent, position, provider, principal, model }) =>
  JSON.stringify([request, from_account, to_account, ts, month, agent, position, provider, principal, model]);

/** It has a method for each of the REWORKED_BOOKS. */
export class Reworking {
  known = { positions: [], bills: new Map(), usage: new UsageSeen(), waiting: new Map() };
  firstOpenDay = "";
  /** Every day that has been the first open one. */
  openingDays = new Set();
  write = new Write("");
  /** Until a row shows a later release, the books may follow the rules of the first. */
  mayBeFirstRelease = true;

  /** A fault waits for `settle`, so that a record which was changed afterwards is reported as that. */
  see(book, record) {
    try {
      if (!this.error) this[book](record);
    } catch (error) {
      this.error = error;
    }
  }

  bill(provider, month) {
    const [{ bills }, key] = [this.known, JSON.stringify([provider, month])];
    return bills.get(key) ?? bills.set(key, new Bill(provider, month)).get(key);
  }

  /** The position of a record, which must be one of the month of its day. */
  positionOf({ seq, position }, day, noun) {
    const found = this.known.positions[position];
    if (!found || !day.startsWith(found.bill.month)) throw new Fault(`${noun} ${seq} has no position in its month.`);
    return found;
  }

  positions(record) {
    const { seq, source, provider, month, account } = record;
    const bill = this.bill(provider, month);
    const [dimensions, tally] = [dimensionsOf(record), bill.tally(account)];
    this.known.positions[seq] = { seq, source, bill, tally, dimensions, exact: 0n, posted: 0n };
  }

  usage(record) {
    const { seq, day, original } = record;
    const [position, nanos] = [this.positionOf(record, day, "Usage row"), BigInt(record.nanos)];
    if (position.source !== "llm") throw new Fault(`Usage row ${seq} is in a position that is not for usage.`);
    const change = this.write.position(position);
    if (original === null) {
      change.unordered ||= day < change.lastBooked;
      change.lastBooked = day;
    } else {
      const undone = record.effect === "reversal" ? -nanos : nanos;
      const mirrors = this.known.usage.has(original, undone, position.seq);
      demand(mirrors, `Usage row ${seq} is a ${record.effect} of row ${original}, but not of its amount or position.`);
      change.reverses = true;
    }
    this.known.usage.add(seq, nanos, position.seq);
    position.exact += nanos;
    position.tally.remainder += nanos;
    if (change.steps.length === 0) this.write.bill(position.bill).hasUsage = true;
    if (change.steps.at(-1)?.day === day) change.steps.at(-1).exact = position.exact;
    else change.steps.push({ day, exact: position.exact });
  }

  ledger(record) {
    const { seq, ts, source, account, policy, usage_day: day } = record;
    const [what, cents] = [`Ledger entry ${seq}`, BigInt(record.amount_cents)];
    const position = this.positionOf(record, day, "Ledger entry");
    const attributed = accountOf(account) !== UNALLOCATED || (policy !== null && source !== "invoice");
    const same = dimensionsOf(record) === position.dimensions && attributed === Boolean(record.attributed);
    demand(same, `${what} differs from its position in account, provider, agent, principal, model or policy.`);

    const change = source === "llm" ? this.write.position(position) : null;
    // What takes back or evens out a late posting is dated with it, though the month may have been reopened since.
    const earliest = later(day, this.firstOpenDay);
    const mayFollow = (!change || change.reverses) && ts > earliest;
    const dated = ts === earliest || (mayFollow && (this.openingDays.has(ts) || ts.startsWith(position.bill.month)));
    demand(dated, `${what} is dated ${ts}, but belongs on ${earliest}.`);

    if (change) {
      change.entries.push({ seq, day, cents });
      position.posted += cents;
      position.tally.posted += cents;
      position.tally.remainder -= cents * NANOS_PER_CENT;
    } else if (source === "rounding") addTo(this.write.bill(position.bill).rounding, account, cents);
    else if (source === "invoice") addTo(this.write.bill(position.bill).invoiced, partKey(policy, account), cents);
    else throw new Fault(`${what} has the source ${source}, for which there is no rule.`);
  }

  requests({ seq, plan, reverses }) {
    this.known.waiting.set(seq, { plan, reverses });
  }

  outcomes({ seq, request, kind }) {
    const asked = this.known.waiting.get(request);
    demand(this.known.waiting.delete(request), `Outcome ${seq} decides request ${request}, which was not waiting.`);
    if (!POSTING_OUTCOMES.includes(kind)) return;
    this.write.isReversal = asked.reverses !== null;
    for (const move of JSON.parse(asked.plan).map((values) => byColumn(PLAN_COLUMNS, values))) {
      const [ts, cents] = [later(move.ts, this.firstOpenDay), BigInt(move.amount_cents)];
      if (INVOICE_PARTS.includes(move.part)) {
        const { approved } = this.write.bill(this.bill(move.provider, move.month));
        addTo(approved, partKey(move.part, move.to_account), cents);
      } else {
        const { adjustments, moves } = this.write.planned;
        addTo(adjustments, adjustmentKey(request, ts, move, move.from_account, move.to_account), cents);
        addTo(moves, moveKey(request, ts, move), cents);
      }
    }
  }

  adjustments(record) {
    const key = adjustmentKey(record.request, record.ts, record, record.credit_account, record.debit_account);
    addTo(this.write.posted.adjustments, key, BigInt(record.amount_cents));
  }

  moves(record) {
    addTo(this.write.posted.moves, moveKey(record.request, record.ts, record), BigInt(record.amount_cents));
  }

  covers(record) {
    this.write.bill(this.bill(record.provider, record.month)).basis = readBasis(record);
  }

  periods({ closed_through }) {
    const next = closed_through && new Date(Date.parse(closed_through) + DAY_MS);
    this.firstOpenDay = next ? next.toISOString().slice(0, 10) : "";
    this.openingDays.add(this.firstOpenDay);
  }

  imports() {
    this.write.isImport = true;
  }

  /** Judges a decision row, once its records have matched their digests. */
  settle(row, state) {
    if (this.error) throw this.error;
    const { write } = this;
    if (SWEEPING_ALL.includes(row.action)) for (const bill of this.known.bills.values()) write.bill(bill).swept = true;
    if (row.action === "veritally.access.adopt" || state.has("setting strict")) this.mayBeFirstRelease = false;
    this.rules = { smallest: WHOLE_CURRENCIES.includes(state.get("setting currency")) ? 100n : 1n, ownShares: true };
    const fault = this.fault(this.rules);
    if (fault && (!this.mayBeFirstRelease || this.fault(FIRST_RELEASE))) {
      throw new Fault(`${fault} The posting is in decision row ${row.seq}.`);
    }
    for (const change of write.bills.values()) change.apply();
    this.write = new Write(this.firstOpenDay);
  }

  fault(rules) {
    const { write } = this;
    for (const changes of [write.positions, write.bills]) {
      for (const change of changes.values()) {
        const fault = change.fault(rules, write);
        if (fault) return fault;
      }
    }
    for (const book of ["adjustments", "moves"]) {
      const difference = firstDifference(write.planned[book], write.posted[book]);
      if (!difference) continue;
      const [request, from, to, ts] = JSON.parse(difference.key);
      return (
        `The ${book} of request ${request} are not what was approved: from ${from} to ${to} on ${ts}, ` +
        `${difference.wanted} was approved, but ${difference.found} was posted.`
      );
    }
    return null;
  }

  /** How many providers' months still wait for a rounding entry. */
  get unswept() {
    return [...this.known.bills.values()].filter((bill) => bill.metered(this.rules) !== bill.posted).length;
  }
}
