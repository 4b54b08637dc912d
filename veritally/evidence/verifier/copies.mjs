// The readable copies. Each CSV file is written again from the rows that passed, and must come out the same.

import { demand, findings } from "./findings.mjs";
import { canonical } from "./hashing.mjs";
import { accountOf, decimal } from "./money.mjs";
import { nextLine, words } from "./reading.mjs";

export const LOG_COLUMNS = words("seq createdAt agent action model decision decisionReason policyVersion rowHash");

export class Copy {
  constructor(source, name, titles) {
    Object.assign(this, { name, titles, lines: source.lines(name), row: 0 });
    // A server sends no copy but the trial balance.
    if (!this.lines && source.unread) findings.problems.push(`${name} is missing.`);
  }

  async expect(cells) {
    if (this.row === 0) await this.compare(`\ufeff${csvRow(this.titles)}`);
    if (cells) await this.compare(csvRow(cells));
  }

  async compare(text) {
    this.row++;
    for (const part of `${text}\r`.split("\n")) {
      if (this.lines && (await nextLine(this.lines)) !== part) this.fail(`should read: ${text.slice(0, 200)}`);
    }
  }

  async finish() {
    await this.expect(null);
    this.row++;
    if (this.lines && (await nextLine(this.lines)) !== undefined) this.fail("should not be there.");
  }

  fail(detail) {
    findings.problems.push(`${this.name} does not follow from the books. Its row ${this.row} ${detail}`);
    this.lines = null;
  }
}

const csvRow = (cells) =>
  cells.map((cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(",");

/** Text that a spreadsheet would run as a formula has an apostrophe before it. */
export function textCell(value) {
  const text = value === null ? "" : typeof value === "string" ? value : canonical(value);
  return /^ *[=+\-@＝＋－＠\t\r\n]/.test(text) ? `'${text}` : text;
}

export const titleOf = (column) => (column === "nanos" ? "exact_amount" : column.replace(/_(cents|nanos)$/, ""));

export function cellOf(column, value) {
  if (value === null) return "";
  if (column.endsWith("_cents")) return decimal(value, 2);
  if (column === "nanos" || column.endsWith("_nanos")) return decimal(value, 9);
  return typeof value === "string" ? textCell(value) : String(value);
}

export class Balances {
  constructor(period) {
    [this.from, this.to] = [period?.from ?? "", period?.to ?? ""];
    demand(
      [this.from, this.to].every((day) => /^(\d{4}-\d\d-\d\d)?$/.test(day)),
      "The period is not given in days.",
    );
    this.accounts = new Map();
    this.debits = 0n;
  }

  account(coding) {
    const code = accountOf(coding);
    if (!this.accounts.has(code)) this.accounts.set(code, { opening: 0n, debit: 0n, credit: 0n });
    return this.accounts.get(code);
  }

  post(day, debited, credited, cents) {
    if (this.to && day > this.to) return;
    if (day < this.from) {
      this.account(debited).opening += cents;
      this.account(credited).opening -= cents;
    } else {
      this.account(debited).debit += cents;
      this.account(credited).credit += cents;
      this.debits += cents;
    }
  }

  /** Account names and the currency are the last that a decision row recorded. */
  rows(state) {
    for (const key of state.keys()) if (key.startsWith("account ")) this.account(key.slice("account ".length));
    return [...this.accounts.keys()].sort().map((code) => {
      const { opening, debit, credit } = this.accounts.get(code);
      const name = state.get(`account ${code}`)?.name ?? "Unknown account";
      return { code, name, figures: [opening, debit, credit, opening + debit - credit] };
    });
  }

  async compare(source, state) {
    const copy = new Copy(
      source,
      "trial-balance.csv",
      words("Account Name Opening Debits Credits Closing Currency From To"),
    );
    for (const { code, name, figures } of this.rows(state)) {
      const cells = [textCell(code), textCell(name), ...figures.map((cents) => decimal(cents, 2))];
      await copy.expect([...cells, state.get("setting currency"), this.from, this.to]);
    }
    await copy.finish();
  }

  get period() {
    return this.from || this.to ? `${this.from || "the start"} to ${this.to || "the end"}` : "all dates";
  }
}

/** Each request beside its outcome. People make these one at a time, so they fit in memory. */
export class Approvals {
  requests = new Map();
  outcomes = new Map();

  requested({ seq, kind, amount_cents, reason, requested_by, requested_at }) {
    const texts = [reason, requested_by, requested_at].map(textCell);
    this.requests.set(seq, [String(seq), textCell(kind), decimal(amount_cents, 2), ...texts]);
  }

  decided({ request, kind, decided_by, decided_at, comment }) {
    this.outcomes.set(request, [kind, decided_by, decided_at, comment].map(textCell));
  }

  async compare(source) {
    const titles = "Request,Kind,Amount,Reason,Requested by,Requested at,Outcome,Decided by,Decided at,Comment";
    const copy = new Copy(source, "approvals.csv", titles.split(","));
    for (const [seq, asked] of this.requests) {
      await copy.expect([...asked, ...(this.outcomes.get(seq) ?? ["waiting", "", "", ""])]);
    }
    await copy.finish();
  }
}
