#!/usr/bin/env node
// Checks a Veritally tenant's books, from an evidence pack or from a running server.
//
// It needs Node 18.3 or later and nothing else. It writes no file, and contacts only the addresses on its command
// line. Rows are streamed and dropped once checked. Read it from the top: the hash rules, the sources of evidence,
// the walk along the books, the readable copies, the Bitcoin receipts, and the verdict.

import { createHash } from "node:crypto";
import { createReadStream, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";

const USAGE = `Usage:
  node verify-mesh-ledger.mjs --pack FOLDER [--chain ID]
  node verify-mesh-ledger.mjs --base URL --chain ID [--key KEY]     (or the key in VERITALLY_KEY)

What you kept earlier, each as often as you like:
  --head [ROW:]HASH       a decision row's hash, which the chain must still contain
  --receipt PATH          an .ots receipt or a folder of them, whose rows the chain must still contain

What you know of Bitcoin, each as often as you like:
  --block HEIGHT:HEX      a block's hash, or its 80-byte header, from a source that you trust
  --esplora URL           an Esplora server to ask for the headers

  --require-anchor        fail unless a receipt leads to a block from --block or --esplora
  --through ROW|last      the same, and that receipt must cover this decision row
  --json                  print one JSON object

To try this program on published test data:
  --canonical FILE        print a JSON file in RFC 8785 form
  --stamped FILE          check any file against its --receipt, with --block or --esplora

Exit status: 0 intact, 1 not intact or could not be checked, 2 bad usage.`;

const FORMAT = "veritally-evidence-1";

/** A reason why the evidence does not pass. */
class Fault extends Error {}
/** A reason why the check could not be finished. It says nothing about the evidence. */
class Obstacle extends Error {}
/** A mistake on the command line. */
class Misuse extends Error {}

function demand(condition, message) {
  if (!condition) throw new Fault(message);
}

/** For reading what is not evidence, such as a block from your own source. A flaw in that is no sign of tampering. */
function notEvidence(read) {
  try {
    return read();
  } catch (error) {
    throw error instanceof Fault ? new Obstacle(error.message) : error;
  }
}

const findings = { problems: [], confirmed: [], notConfirmed: [] };

// ---------------------------------------------------------------------------------------------------------------
// The hash rules

const hash = (algorithm, bytes) => createHash(algorithm).update(bytes).digest();
const sha256Hex = (text, encoding) => createHash("sha256").update(text, encoding).digest("hex");

/** RFC 8785. JavaScript's own order of strings and spelling of numbers are the ones that it prescribes. */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value !== null && typeof value === "object") {
    const members = Object.keys(value)
      .sort()
      .map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
    return `{${members.join(",")}}`;
  }
  demand(typeof value !== "number" || Number.isFinite(value), "A number is too large for JSON.");
  return JSON.stringify(value);
}

function pick(row, names, what) {
  const picked = {};
  for (const name of names) {
    if (row?.[name] === undefined) throw new Fault(`${what} has no ${name}.`);
    picked[name] = row[name];
  }
  return picked;
}

/** A line may say nothing but what was checked. Programs disagree on a repeated key, or on digits that do not fit. */
function demandNoMore(line, row, names, rewritten, what) {
  const extra = Object.keys(row).find((name) => !names.includes(name));
  demand(extra === undefined, `${what} has the key ${extra}, which does not belong there.`);
  demand(line === rewritten, `${what} repeats a key, or is otherwise not spelled as Veritally writes it.`);
}

const words = (text) => text.trim().split(/\s+/);

const DECISION_GENESIS = "0".repeat(64);
const DECISION_FIELDS = words(`seq prevHash chainId agent action model inputs sources outputs confidence decision
  decisionReason policyVersion createdAt`);

const decisionHash = (body) => sha256Hex(`vaspera-mesh-ledger-v2\n${body}`, "utf8");

const SPEND_GENESIS = "GENESIS";
const SPEND_CHAINS = {
  ledger: { noun: "Ledger entry", body: words("seq ts source model agent principal policy amount lines attributed") },
  adjustments: { noun: "Adjustment", body: words("type ts agent amount lines") },
};

function spendHash(previous, body) {
  const text = `${previous}|${JSON.stringify(body)}`;
  return sha256Hex(text, /[^\x00-\xff]/.test(text) ? "utf8" : "latin1");
}

// A digest covers values, not the names of their columns. A book that is not here is checked all the same.
const COLUMNS = new Map(
  Object.entries({
    ledger: `seq decision ts source model agent principal policy amount_cents gl attributed account provider position
    usage_day prev_hash hash`,
    adjustments: `seq decision ts agent amount_cents debit_gl credit_gl debit_account credit_account month request
    prev_hash hash`,
    usage: `seq decision feed identity bucket effect original position day at nanos input_tokens output_tokens item
    detail`,
    positions: "seq decision key month source provider account agent principal model policy",
    requests: "seq decision kind key asked plan amount_cents reverses reason requested_by person requested_at",
    outcomes: "seq decision request kind comment decided_by decided_at",
    policies: "seq decision document",
    terms: "seq decision kind starts provider model tier currency into figures withdraws made_by",
    covers: "seq decision provider month metered_cents shares day",
    periods: "seq decision kind month closed_through record reason made_by made_at",
    moves: `seq decision request adjustment position ts month provider agent principal model from_account to_account
    amount_cents`,
    steps: "seq decision adjustment name",
    answers: `seq decision key agent model principal provider gl account estimate_nanos policy_version mode verdict
    reason asked_by person asked_at`,
    rulings: "seq decision answer kind reason ruled_by ruled_at",
    reservations: "seq decision answer agent model principal account nanos made_at expires_at",
    releases: "seq decision answer kind usage cost_nanos released_at",
    imports: "seq decision kind name sha256 format options feed days overlap overlapped undoes result made_by made_at",
    held: `seq decision feed fingerprint reason message lacks line day at identity bucket provider model agent
    principal gl currency nanos input_tokens output_tokens item rows detail`,
    settlements: "seq decision held kind",
    references: "seq decision feed day provider model currency nanos rows",
    invoices: `seq decision provider month number total_cents tax_cents credit_cents prepaid_cents document_name
    document_sha256 voids made_by made_at`,
    erp_setups: "seq decision document",
    batches: "seq decision content made_by made_at",
    withdrawals: "seq decision batch reason",
    people: "seq decision kind name key segment value starts",
    measured: `seq decision feed identity bucket effect original position day at nanos input_tokens output_tokens item
    detail`,
    measured_positions: "seq decision feed month day provider account agent principal model own",
    recodings: "seq decision position account",
    measuring_feeds: "seq decision feed",
    drivers: "seq decision name month weights made_by",
    allocations: "seq decision kind number terms place made_by",
    contracts: `seq decision contract request from_month name provider amount_cents start end target driver in_arrears
    seats`,
    prepaid_accounts: "seq decision code",
    foreign_amounts: "seq decision invoice currency total_cents tax_cents credit_cents prepaid_cents rate account",
    recurring_accruals: "seq decision provider account amount_cents first_month last_month ends made_by made_at",
  }).map(([book, names]) => [book, words(names)]),
);

// ---------------------------------------------------------------------------------------------------------------
// The sources of evidence. Each has an `index`, and gives the `lines` of a file, or null if it has no such file.

async function* splitLines(chunks, name) {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const decode = (chunk) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new Fault(`${name} is not UTF-8 text.`);
    }
  };
  let unfinished = "";
  for await (const chunk of chunks) {
    const lines = decode(chunk).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) yield line;
  }
  unfinished += decode();
  if (unfinished) yield unfinished;
}

function parse(text, what) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Fault(`${what} is not JSON.`);
  }
}

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

function parseObject(text, what) {
  const value = parse(text, what);
  demand(isObject(value), `${what} is not a JSON object.`);
  return value;
}

function* filesUnder(folder, prefix = "") {
  for (const entry of readdirSync(join(folder, prefix), { withFileTypes: true })) {
    if (entry.isDirectory()) yield* filesUnder(folder, `${prefix}${entry.name}/`);
    else yield prefix + entry.name;
  }
}

async function fileHash(path) {
  const sha = createHash("sha256");
  for await (const chunk of createReadStream(path)) sha.update(chunk);
  return sha.digest("hex");
}

class Pack {
  constructor(folder) {
    const found = statSync(folder, { throwIfNoEntry: false });
    if (!found) throw new Misuse(`There is no folder ${folder}.`);
    if (!found.isDirectory()) throw new Misuse(`${folder} is a file. Unzip the pack, and give --pack the folder.`);
    if (!statSync(join(folder, "manifest.json"), { throwIfNoEntry: false })) {
      throw new Misuse(`${folder} has no manifest.json. Give --pack the folder that the zip was unzipped into.`);
    }
    this.folder = folder;
    this.files = new Set(filesUnder(folder));
    this.unread = new Set(this.files);
    this.index = parseObject(readFileSync(this.path("manifest.json"), "utf8"), "manifest.json");
  }

  path(name) {
    this.unread.delete(name);
    return join(this.folder, name);
  }

  lines(name) {
    return this.files.has(name) ? splitLines(createReadStream(this.path(name)), name) : null;
  }

  receiptFiles() {
    return [...this.files].filter((name) => /^receipts\/.*\.ots$/.test(name)).map((name) => this.path(name));
  }

  /** Each invoice's document is named after the hash that its record commits. */
  async checkDocuments(hashes) {
    const absent = new Map(hashes);
    for (const name of this.files) {
      const sha256 = /^reports\/invoices\/([0-9a-f]{64})\.[^/]*$/.exec(name)?.[1];
      if (!hashes.has(sha256)) continue;
      absent.delete(sha256);
      if ((await fileHash(this.path(name))) !== sha256) {
        findings.problems.push(`${name} is not the document that invoice ${hashes.get(sha256)} committed.`);
      }
    }
    for (const [sha256, seq] of absent) {
      findings.problems.push(`The document of invoice ${seq} is missing: reports/invoices has no file ${sha256}.`);
    }
  }

  /** Anyone can write a new manifest, so it shows accidents only. No other check relies on its hashes. */
  async checkManifest() {
    demand(isObject(this.index.files), "manifest.json does not list the files.");
    for (const [name, sha256] of Object.entries(this.index.files)) {
      if (!this.files.has(name)) findings.problems.push(`${name} is in the manifest, but not in the pack.`);
      else if ((await fileHash(join(this.folder, name))) !== sha256) {
        findings.problems.push(`${name} does not match its hash in the manifest.`);
      }
    }
  }
}

const CAUSES = {
  ECONNREFUSED: "nothing is listening there",
  ENOTFOUND: "its name is not known",
  ETIMEDOUT: "it did not answer in time",
  ENOENT: "there is no such file",
  EACCES: "permission was denied",
  EISDIR: "it is a folder",
};
const because = (code) => (code ? `: ${CAUSES[code] ?? code}` : "");

/** Veritally answers 409 when its own rows are too damaged to send. */
function refusal(url, status, body) {
  let said = "";
  try {
    said = JSON.parse(body).error.message.slice(0, 300);
  } catch {
    // It is not one of Veritally's errors.
  }
  const ours = new URL(url).pathname.includes("/v1/proof");
  if (ours && status === 401) said = "Give a valid viewer's key as --key, or in VERITALLY_KEY.";
  const Kind = ours && status === 409 ? Fault : Obstacle;
  return new Kind(`${new URL(url).host} answered HTTP ${status}. ${said}`.trim());
}

async function get(url, headers = {}) {
  for (let tries = 1; ; tries++) {
    let response, body;
    try {
      response = await fetch(url, { headers, redirect: "manual", signal: AbortSignal.timeout(120_000) });
      body = Buffer.from(await response.arrayBuffer());
    } catch (error) {
      const code = error.name === "TimeoutError" ? "ETIMEDOUT" : error.cause?.code;
      throw new Obstacle(`${new URL(url).host} could not be reached${because(code)}.`);
    }
    if (response.status === 200) return body;
    if (response.status !== 429 || tries === 5) throw refusal(url, response.status, body);
    const seconds = Math.min(Number(response.headers.get("Retry-After")) || 5, 60);
    await new Promise((resume) => setTimeout(resume, 1000 * seconds));
  }
}

/** The index says how long each file was at one moment. Files only grow, so later writes change nothing here. */
class Server {
  static async open(base, chain, key) {
    const server = new Server();
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    server.get = (path, query) => get(`${base}${path}?${new URLSearchParams({ chain, ...query })}`, headers);
    const answer = await server.get("/v1/proof");
    server.index = notEvidence(() => parseObject(answer, "The server's answer"));
    return server;
  }

  lines(name) {
    if (name === "trial-balance.csv") return splitLines([Buffer.from(this.index.trialBalance)], name);
    return Object.hasOwn(this.index.lines, name) ? this.paged(name, this.index.lines[name]) : null;
  }

  async *paged(file, total) {
    for (let after = 0; after < total;) {
      const page = await this.get("/v1/proof/lines", { file, after });
      if (page.length === 0) return;
      for await (const line of splitLines([page], file)) if (after++ < total) yield line;
    }
  }

  receiptFiles() {
    return [];
  }
}

function required(source, name) {
  const lines = source.lines(name);
  demand(lines, `${name} is missing.`);
  return lines;
}

const nextLine = async (lines) => (await lines.next()).value;

// ---------------------------------------------------------------------------------------------------------------
// The walk along the books

/** One table of records. Each run of them must have the digest that a decision row holds for it. */
class Book {
  constructor(source, name, onRecord) {
    this.name = name;
    this.columns = source.index.books[name];
    const known = COLUMNS.get(name) ?? [];
    const fits = (column, at) => typeof column === "string" && column === (known[at] ?? column);
    demand(Array.isArray(this.columns) && this.columns.every(fits), `The columns of ${name} are wrongly named.`);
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
    const digest = createHash("sha256");
    while (this.seq < last) {
      const what = `Record ${++this.seq} of ${this.name}`;
      const line = await nextLine(this.lines);
      const values = line === undefined ? [] : parseRecord(line, what);
      demand(values?.[0] === this.seq, `${what} is missing, though decision row ${decision} committed it.`);
      demand(values.length === this.columns.length, `${what} has the wrong number of values.`);
      digest.update(`${this.seq === first ? "[" : ","}${line}`);
      if (this.onRecord) await this.onRecord(Object.fromEntries(this.columns.map((name, at) => [name, values[at]])));
      if (this.copy.lines) await this.copy.expect(values.map((value, at) => cellOf(this.columns[at], value)));
    }
    const same = digest.update("]").digest("hex") === sha256;
    demand(same, `Records were changed: ${run} no longer match their digest in decision row ${decision}.`);
  }

  async finish() {
    const ended = (await nextLine(this.lines)) === undefined;
    demand(ended, `No decision row commits the ${this.name} records after number ${this.seq}.`);
    await this.copy.finish();
  }
}

/** A record is a flat array. An integer too large for a JavaScript number becomes a BigInt. */
function parseRecord(line, what) {
  const values = parse(line, what);
  if (!Array.isArray(values) || values.every((value) => typeof value !== "number" || Number.isSafeInteger(value))) {
    return values;
  }
  const tokens = line.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,[\]]+/g);
  return values.map((value, at) =>
    Math.abs(value) >= 2 ** 53 && /^-?\d+$/.test(tokens[at]) ? BigInt(tokens[at]) : value,
  );
}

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
      (record.credit_account ?? "2000") === credited;
    demand(agrees, `${what} differs from its record in date, amount or account.`);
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
async function walk(source, chainId, onRow) {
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
  const books = new Map(names.map((name) => [name, new Book(source, name, listeners.get(name))]));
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
      for (const [name, commit] of Object.entries(outputs.commits)) {
        demand(books.has(name), `${what} commits records of ${name}, a book that the evidence leaves out.`);
        await books.get(name).take(commit, row.seq);
      }
      for (const chain of chains) chain.expectHead(outputs.heads[chain.name], row.seq);
      for (const [key, value] of Object.entries(outputs.state)) state.set(key, value);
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
  await source.checkDocuments?.(documents);
  return { head, chains, books, balances, state, documents };
}

// ---------------------------------------------------------------------------------------------------------------
// The readable copies. Each CSV file is written again from the rows that passed, and must come out the same.

const LOG_COLUMNS = words("seq createdAt agent action model decision decisionReason policyVersion rowHash");

class Copy {
  constructor(source, name, titles) {
    Object.assign(this, { name, titles, lines: source.lines(name), row: 0 });
    // A server sends no copy but the trial balance.
    if (!this.lines && source instanceof Pack) findings.problems.push(`${name} is missing.`);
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
function textCell(value) {
  const text = value === null ? "" : typeof value === "string" ? value : canonical(value);
  return /^ *[=+\-@＝＋－＠\t\r\n]/.test(text) ? `'${text}` : text;
}

/** An integer count of hundredths or billionths, with at least two decimals. */
function decimal(integer, places) {
  const [, sign, digits] = /^(-?)(.*)$/s.exec(String(integer));
  const padded = digits.padStart(places + 1, "0");
  return `${sign}${padded.slice(0, -places)}.${padded.slice(-places).replace(/0+$/, "").padEnd(2, "0")}`;
}

const titleOf = (column) => (column === "nanos" ? "exact_amount" : column.replace(/_(cents|nanos)$/, ""));

function cellOf(column, value) {
  if (value === null) return "";
  if (column.endsWith("_cents")) return decimal(value, 2);
  if (column === "nanos" || column.endsWith("_nanos")) return decimal(value, 9);
  return typeof value === "string" ? textCell(value) : String(value);
}

class Balances {
  constructor(period) {
    [this.from, this.to] = [period?.from ?? "", period?.to ?? ""];
    demand(
      [this.from, this.to].every((day) => /^(\d{4}-\d\d-\d\d)?$/.test(day)),
      "The period is not given in days.",
    );
    this.accounts = new Map();
    this.debits = 0n;
  }

  /** A coding such as 6000/SALES counts towards its account. */
  account(coding) {
    const [code] = coding.split("/");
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
  async compare(source, state) {
    const copy = new Copy(
      source,
      "trial-balance.csv",
      words("Account Name Opening Debits Credits Closing Currency From To"),
    );
    for (const key of state.keys()) if (key.startsWith("account ")) this.account(key.slice("account ".length));
    for (const code of [...this.accounts.keys()].sort()) {
      const { opening, debit, credit } = this.accounts.get(code);
      const name = state.get(`account ${code}`)?.name ?? "Unknown account";
      const figures = [opening, debit, credit, opening + debit - credit].map((cents) => decimal(cents, 2));
      await copy.expect([
        textCell(code),
        textCell(name),
        ...figures,
        state.get("setting currency"),
        this.from,
        this.to,
      ]);
    }
    await copy.finish();
  }

  get period() {
    return this.from || this.to ? `${this.from || "the start"} to ${this.to || "the end"}` : "all dates";
  }
}

/** Each request beside its outcome. People make these one at a time, so they fit in memory. */
class Approvals {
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

// ---------------------------------------------------------------------------------------------------------------
// The Bitcoin receipts

const OTS_MAGIC = "004f70656e54696d657374616d7073000050726f6f6600bf89e2e884e89294";
const [BITCOIN_TAG, PENDING_TAG] = ["0588960d73d71901", "83dfe30d2ef90c8e"];
const DIGEST_BYTES = { 0x02: 20, 0x03: 20, 0x08: 32 };
const reversed = (bytes) => Buffer.from(bytes).reverse();
const OPERATIONS = {
  0x02: (message) => hash("sha1", message),
  0x03: (message) => hash("ripemd160", message),
  0x08: (message) => hash("sha256", message),
  0x67: () => null, // Keccak-256, which Node lacks. Only paths to Ethereum use it; they are read but not followed.
  0xf0: (message, argument) => Buffer.concat([message, argument]),
  0xf1: (message, argument) => Buffer.concat([argument, message]),
  0xf2: reversed,
  0xf3: (message) => Buffer.from(message.toString("hex")),
};

/** Follows every path of an OpenTimestamps file. Gives its digest, and the merkle roots that it claims for blocks. */
function readReceipt(bytes, what) {
  const check = (condition, cause) => demand(condition, `${what} is not a well-formed receipt: ${cause}.`);
  let at = 0;
  const take = (length) => {
    check(at + length <= bytes.length, "it ends too soon");
    return bytes.subarray(at, (at += length));
  };
  const byte = () => take(1)[0];
  const integer = () => {
    for (let value = 0, weight = 1; ; weight *= 128) {
      const part = byte();
      value += (part % 128) * weight;
      if (part < 128) return value;
    }
  };
  const length = (least, most) => {
    const found = integer();
    check(found >= least && found <= most, "a length is out of bounds");
    return found;
  };
  const receipt = { claims: [], pending: false };

  function attestation(message) {
    const tag = take(8).toString("hex");
    const size = length(0, 8192);
    const end = at + size;
    if (tag === BITCOIN_TAG) {
      const height = integer();
      check(at === end, "a block height is malformed");
      if (message?.length === 32) receipt.claims.push({ height, root: message.toString("hex") });
    } else take(size);
    receipt.pending ||= tag === PENDING_TAG;
  }

  function node(message, depth) {
    check(depth <= 256, "a path is too long");
    for (let more = true; more;) {
      let tag = byte();
      more = tag === 0xff;
      if (more) tag = byte();
      if (tag === 0x00) attestation(message);
      else {
        check(tag in OPERATIONS, "an operation is unknown");
        const argument = tag === 0xf0 || tag === 0xf1 ? take(length(1, 4096)) : null;
        const result = message && OPERATIONS[tag](message, argument);
        check(!result || result.length <= 4096, "a message is too long");
        node(result, depth + 1);
      }
    }
  }

  check(take(OTS_MAGIC.length / 2).toString("hex") === OTS_MAGIC && integer() === 1, "its first bytes are wrong");
  const size = DIGEST_BYTES[byte()];
  check(size, "its digest is of an unknown kind");
  const digest = take(size);
  node(digest, 1);
  check(at === bytes.length, "bytes follow its end");
  return { ...receipt, digest: digest.toString("hex") };
}

function readHeader(hex, what) {
  demand(/^[0-9a-f]{160}$/i.test(hex), `${what} is not an 80-byte block header.`);
  const bytes = Buffer.from(hex, "hex");
  const blockHash = reversed(hash("sha256", hash("sha256", bytes))).toString("hex");
  const bits = bytes.readUInt32LE(72);
  const target = (BigInt(bits & 0x7fffff) << BigInt(8 * (bits >>> 24))) >> 24n;
  demand(BigInt(`0x${blockHash}`) <= target, `${what} does not meet its own proof-of-work target.`);
  return { hash: blockHash, root: bytes.toString("hex", 36, 68), time: new Date(1000 * bytes.readUInt32LE(68)) };
}

/** What the person running this knows of Bitcoin. Nothing that came with the evidence is ever put in here. */
class Bitcoin {
  constructor(blocks, servers) {
    this.servers = servers;
    this.asked = new Set();
    this.blocks = new Map();
    for (const text of blocks) {
      const [, height, hex] = /^(\d+):([0-9a-f]{64}|[0-9a-f]{160})$/.exec(text.trim().toLowerCase()) ?? [];
      if (!hex) throw new Misuse("--block takes a height, a colon, and the block's hash or header in hex.");
      const block = hex.length === 64 ? { hash: hex } : notEvidence(() => readHeader(hex, `--block ${height}`));
      this.learn(Number(height), block);
    }
  }

  learn(height, block) {
    const known = this.blocks.get(height);
    if (known && known.hash !== block.hash) throw new Obstacle(`Your sources disagree about block ${height}.`);
    this.blocks.set(height, { ...known, ...block });
  }

  async block(height) {
    for (const server of this.asked.has(height) ? [] : this.servers) {
      const text = async (path) => (await get(server + path)).toString().trim();
      const blockHash = await text(`/block-height/${height}`);
      if (!/^[0-9a-f]{64}$/.test(blockHash)) {
        throw new Obstacle(`${server} did not give the hash of block ${height}.`);
      }
      this.learn(height, { hash: blockHash });
      const hex = await text(`/block/${blockHash}/header`);
      const header = notEvidence(() => readHeader(hex, `Block ${height} from ${server}`));
      this.learn(height, header);
    }
    this.asked.add(height);
    return this.blocks.get(height);
  }
}

/** Everything that is said of one digest: by the evidence, by kept receipts and by kept heads. */
class Witness {
  claims = new Map();
  headers = new Map();
  rows = new Set();
  kept = false;
  hasReceipt = false;
  pending = false;

  add(receipt) {
    for (const claim of receipt.claims) this.claims.set(`${claim.height} ${claim.root}`, claim);
    this.pending ||= receipt.pending;
    this.hasReceipt = true;
  }

  /** The lowest block that checks out decides. A calendar that erred does not undo one that was right. */
  async standing(bitcoin, what) {
    const claims = [...this.claims.values()].sort((a, b) => a.height - b.height);
    let [open, refuted] = [null, null];
    for (const { height, root } of claims) {
      const [trusted, supplied] = [await bitcoin.block(height), this.headers.get(height)];
      const header = trusted?.root ? trusted : supplied;
      if ((trusted && header && trusted.hash !== header.hash) || (header && header.root !== root)) refuted ??= height;
      else if (trusted && header) return { state: "confirmed", height, header };
      else if (!open || (header && !open.header)) open = { state: "attested", height, header, root };
    }
    const stands = refuted === null || (open !== null && !this.headers.has(refuted));
    demand(stands, `The receipt of ${what} names block ${refuted}, but does not lead to that block.`);
    return open ?? { state: this.pending ? "pending" : "unproven" };
  }
}

const ANCHOR_KEYS = words("seq rowHash receipt height header");

async function gatherWitnesses(source, options) {
  const witnesses = new Map();
  const about = (digest) => witnesses.get(digest) ?? witnesses.set(digest, new Witness()).get(digest);
  const add = (bytes, what) => {
    const receipt = readReceipt(bytes, what);
    about(receipt.digest).add(receipt);
    return receipt;
  };

  for (const text of options.head) {
    const [, seq, digest] = /^(?:(\d+):)?([0-9a-f]{64})$/.exec(text.trim().toLowerCase()) ?? [];
    if (!digest) {
      throw new Misuse("--head takes a decision row's hash of 64 hex digits, with or without ROW: before it.");
    }
    about(digest).kept = true;
    if (seq) about(digest).rows.add(Number(seq));
  }
  for (const path of options.receipt.flatMap(receiptsAt)) {
    about(notEvidence(() => add(readFileSync(path), path)).digest).kept = true;
  }
  if (!source) return witnesses;

  for (const path of source.receiptFiles()) add(readFileSync(path), path);
  for await (const line of required(source, "receipts/anchors.jsonl")) {
    const row = parseObject(line, "A line of anchors.jsonl");
    const { seq, rowHash, receipt, height, header } = pick(row, ANCHOR_KEYS, "A line of anchors.jsonl");
    const what = `The anchor of decision row ${seq}`;
    demandNoMore(line, row, ANCHOR_KEYS, JSON.stringify(row), what);
    const { digest, claims } = add(Buffer.from(String(receipt), "base64"), what);
    demand(digest === rowHash, `${what} has the receipt of another hash.`);
    const claimed = height === null ? header === null : claims.some((claim) => claim.height === height);
    demand(claimed, `${what} was changed: its height is not that of a block that its receipt names.`);
    about(rowHash).rows.add(seq);
    if (header) about(rowHash).headers.set(height, readHeader(header, `The header supplied for block ${height}`));
  }
  return witnesses;
}

function receiptsAt(path) {
  const found = statSync(path, { throwIfNoEntry: false });
  if (found?.isFile()) return [path];
  const names = found ? [...filesUnder(path)].filter((name) => name.endsWith(".ots")) : [];
  if (names.length === 0) throw new Misuse(`There is no receipt at ${path}.`);
  return names.map((name) => join(path, name));
}

// ---------------------------------------------------------------------------------------------------------------
// The verdict

const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en-US")} ${number === 1 ? one : many}`;
const rowsFrom = (first, last) => (first === last ? `decision row ${last}` : `decision rows ${first} to ${last}`);
const minute = (time) => `${time.toISOString().slice(0, 16).replace("T", " ")} UTC`;
const DAY_MS = 86_400_000;

async function verifyBooks(options, bitcoin) {
  const source = options.pack ? new Pack(options.pack) : await Server.open(options.base, options.chain, options.key);
  if (source.index.format !== FORMAT) {
    throw new Obstacle(`The evidence is not in the format ${FORMAT}, which this program reads.`);
  }
  for (const part of ["head", "books"]) demand(isObject(source.index[part]), `The evidence does not give its ${part}.`);
  const chainId = options.chain ?? source.index.chainId;
  const witnesses = await gatherWitnesses(source, options);

  // A stamped row stands for those before it. `nextWritten` dates the first row that it leaves uncovered.
  const start = { seq: 0 };
  let previous = start;
  const books = await walk(source, chainId, (row) => {
    if (previous) previous.nextWritten = new Date(row.createdAt);
    previous = witnesses.get(row.rowHash);
    if (previous) previous.seq = row.seq;
  });

  for (const [digest, witness] of witnesses) {
    const told = [...witness.rows].find((seq) => seq !== witness.seq);
    const row = `${told === undefined ? "a row" : `row ${told}`} with the hash ${digest}`;
    const why = witness.kept ? "you kept" : "was anchored";
    const present = witness.seq && told === undefined;
    demand(present, `The decision chain does not have ${row}, which ${why}. Its history was cut or rewritten since.`);
  }
  await source.checkManifest?.();
  reportBooks(source, books, chainId, options);
  const inOrder = [...witnesses.values()].sort((a, b) => a.seq - b.seq);
  const witnessedThrough = await reportWitnesses(inOrder, start, books.head.seq, bitcoin);

  const wanted =
    options.through === "last" ? books.head.seq : Number(options.through ?? (options["require-anchor"] ? 1 : 0));
  if (wanted && inOrder.some((witness) => witness.claims.size) && !options.block.length && !options.esplora.length) {
    throw new Obstacle("An anchor is required. Give --block or --esplora to check the receipts against.");
  }
  demand(
    witnessedThrough >= wanted,
    `An anchor is required, and no receipt for decision row ${wanted} or later ` +
      "leads to a block from --block or --esplora.",
  );
  return { chainId, head: books.head, witnessedThrough };
}

function reportBooks(source, { head, chains, books, balances, state, documents }, chainId, options) {
  const [ledger, adjustments] = chains;
  const records = [...books.values()].reduce((sum, book) => sum + book.seq, 0);
  const debits = `${decimal(balances.debits, 2)} ${state.get("setting currency")}`;
  findings.confirmed.push(
    `Chain ${chainId}, "${state.get("setting name")}"${state.get("setting is_demo") ? " (sample data)" : ""}.`,
    `${counted(head.seq, "decision row")}, ${counted(ledger.seq, "ledger entry", "ledger entries")} and ` +
      `${counted(adjustments.seq, "adjustment")} are in order, linked, and match their hashes.`,
    `${counted(records, "record")} in ${counted(books.size, "book")} match the digests in the decision rows.`,
    `The trial balance for ${balances.period} follows from the entries and adjustments: ` +
      `debits and credits of ${debits}.`,
  );
  const unnamed = [...books.values()].filter((book) => book.seq && !book.namesKnown).map((book) => book.name);
  const [doubts, files] = [findings.notConfirmed, counted(documents.size, "file")];
  if (!options.chain) {
    doubts.push("Whose chain this is: the id came from the pack. Give the id that you expect as --chain.");
  }
  if (source.unread) {
    findings.confirmed.push(
      "Each CSV file says what the digested records say, unless it is named under Not confirmed.",
    );
    if (documents.size) findings.confirmed.push(`Each invoice's document has its committed hash: ${files}.`);
    if (source.unread.size) {
      doubts.push(`These files, which no chain vouches for: ${[...source.unread].sort().join(", ")}.`);
    }
    if (unnamed.length) doubts.push(`The names of the columns, though not their values, in: ${unnamed.join(", ")}.`);
  } else if (documents.size) doubts.push(`The invoices' documents, which only a pack holds: ${files}.`);
  doubts.push("That the records are complete and true, or that no other version of this history was anchored too.");
}

/** Gives the last row that is confirmed in Bitcoin. */
async function reportWitnesses(witnesses, start, last, bitcoin) {
  const kept = witnesses.filter((witness) => witness.kept);
  if (kept.length) {
    findings.confirmed.push(
      `The chain has the ${counted(kept.length, "head")} that you kept, up to row ${kept.at(-1).seq}.`,
    );
  }
  const stamped = witnesses.filter((witness) => witness.hasReceipt);
  if (stamped.length) {
    findings.confirmed.push(`The chain has every row that was stamped: ${counted(stamped.length, "receipt")}.`);
  }

  let [covered, longestWait, open] = [start, { days: 0 }, {}];
  for (const witness of stamped) {
    const standing = Object.assign(witness, await witness.standing(bitcoin, `decision row ${witness.seq}`));
    if (standing.state !== "confirmed") open[standing.header ? "supplied" : standing.state] = witness;
    else {
      const days = Math.floor((standing.header.time - covered.nextWritten) / DAY_MS);
      if (days > longestWait.days) longestWait = { days, seq: covered.seq + 1 };
      [covered, open] = [witness, {}];
    }
  }
  if (covered.seq) findings.confirmed.push(describe(covered, rowsFrom(1, covered.seq)));
  const doubts = Object.values(open).map((witness) => describe(witness, rowsFrom(covered.seq + 1, witness.seq)));
  if (covered.seq < last) {
    const safe = Math.max(covered.seq, kept.at(-1)?.seq ?? 0);
    const risk = safe < last ? ` Whoever holds the books could have rewritten ${rowsFrom(safe + 1, last)} unseen.` : "";
    doubts.unshift(`That Bitcoin witnesses ${rowsFrom(covered.seq + 1, last)}.${risk}`);
  }
  if (longestWait.days >= 7) {
    doubts.push(
      `That decision row ${longestWait.seq} is as old as it says: ` +
        `its first confirmed block came ${longestWait.days} days later.`,
    );
  }
  findings.notConfirmed.unshift(...doubts);
  return covered.seq;
}

function describe({ state, height, header, root }, subject) {
  if (state === "confirmed") {
    return (
      `Bitcoin block ${height} (${header.hash}), from your own source, ` +
      `shows that ${subject} existed by ${minute(header.time)}.`
    );
  }
  if (state === "pending") {
    return `The receipt for ${subject} is pending: a calendar's promise, which proves nothing yet.`;
  }
  if (state === "unproven") return `The receipt for ${subject} names no Bitcoin block, and proves nothing here.`;
  if (!header) {
    const shown = reversed(Buffer.from(root, "hex")).toString("hex");
    return (
      `The receipt for ${subject} names block ${height}, with the merkle root ${shown}. ` +
      `No header was at hand: give --block ${height}:HEADER or --esplora URL.`
    );
  }
  const easy = header.hash.startsWith("0".repeat(16)) ? "" : " This one took far less work than a real block does.";
  return (
    `The receipt for ${subject} leads to a header for block ${height} with the hash ${header.hash}. ` +
    `That header came with the evidence, so it is not proof: anyone can make one.${easy} ` +
    `Look the block up elsewhere, and give --block ${height}:HASH or --esplora URL.`
  );
}

async function verifyStampedFile(options, bitcoin) {
  const witness = (await gatherWitnesses(null, options)).get(await fileHash(options.stamped));
  demand(witness?.hasReceipt, `No receipt given is for the SHA-256 of ${options.stamped}.`);
  const standing = await witness.standing(bitcoin, options.stamped);
  findings[standing.state === "confirmed" ? "confirmed" : "problems"].push(describe(standing, options.stamped));
  return {};
}

function readOptions() {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }];
  const texts = { ...text, multiple: true };
  const known = {
    pack: text,
    base: text,
    chain: text,
    key: text,
    head: texts,
    receipt: texts,
    block: texts,
    esplora: texts,
    "require-anchor": flag,
    through: text,
    json: flag,
    canonical: text,
    stamped: text,
    help: { ...flag, short: "h" },
  };
  const options = { head: [], receipt: [], block: [], esplora: [], key: process.env.VERITALLY_KEY };
  try {
    Object.assign(options, parseArgs({ options: known }).values);
  } catch (error) {
    throw new Misuse(error.message);
  }
  if (["pack", "base", "canonical", "stamped", "help"].filter((name) => options[name]).length !== 1) {
    throw new Misuse("Give either --pack or --base.");
  }
  if (options.base && !options.chain) throw new Misuse("--base needs --chain, the id on the Compliance page.");
  if (!/^([1-9]\d*|last)$/.test(options.through ?? "last")) {
    throw new Misuse("--through takes a row's number, or last.");
  }
  const address = (url) => {
    if (!/^https?:\/\/[^\s/?#@]+(\/[^\s?#]*)?$/.test(url)) {
      throw new Misuse(`${url} is not an address like https://host.`);
    }
    return url.replace(/\/+$/, "");
  };
  return { ...options, base: options.base && address(options.base), esplora: options.esplora.map(address) };
}

/** Text from the evidence must not steer the terminal, or start a line of its own. */
const printable = (text) =>
  text.replace(
    /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

function report(result) {
  const section = (title, lines) => (lines.length ? [title, ...lines.map((line) => `  - ${printable(line)}`), ""] : []);
  if (result.verdict === "unchecked") {
    return [...section("Could not check", result.problems), "NOT CHECKED. This is no sign of tampering, and no pass."];
  }
  if (!result.valid) return [...section("Problems", result.problems), "FAILED. Do not rely on this evidence."];
  const head = result.head ? [`Keep this for next time: --head ${result.head.seq}:${result.head.rowHash}`, ""] : [];
  const reach = result.witnessedThrough
    ? `witnessed by Bitcoin through row ${result.witnessedThrough}`
    : "with no anchor confirmed";
  const verdict = result.head ? `INTACT, ${reach}.` : "CONFIRMED.";
  return [
    ...section("Confirmed", result.confirmed),
    ...section("Not confirmed", result.notConfirmed),
    ...head,
    verdict,
  ];
}

/** Any other error comes from a value in the evidence that is not of the kind that belongs there. */
function explained(error) {
  if (error instanceof Fault || error instanceof Obstacle) return error;
  if (error.syscall) return new Obstacle(`${error.path ?? "A file"} could not be read${because(error.code)}.`);
  return new Fault("The evidence is malformed: a value is missing, or of the wrong kind.");
}

/** Gives what to print, and the exit status. Whatever goes wrong, that status is not 0. */
async function main() {
  let [options, facts, unchecked] = [{}, {}, false];
  try {
    options = readOptions();
    if (options.help) return [USAGE, 0];
    if (options.canonical) return [canonical(parse(readFileSync(options.canonical, "utf8"), options.canonical)), 0];
    const bitcoin = new Bitcoin(options.block, options.esplora);
    facts = await (options.stamped ? verifyStampedFile : verifyBooks)(options, bitcoin);
  } catch (error) {
    if (error instanceof Misuse) return [`${printable(error.message)}\n\n${USAGE}`, 2];
    const cause = explained(error);
    unchecked = cause instanceof Obstacle && findings.problems.length === 0;
    findings.problems.unshift(cause.message);
  }
  const valid = findings.problems.length === 0;
  const verdict = valid ? "intact" : unchecked ? "unchecked" : "failed";
  const result = valid ? { valid, verdict, ...facts, ...findings } : { valid, verdict, problems: findings.problems };
  return [options.json ? JSON.stringify(result, null, 2) : report(result).join("\n"), valid ? 0 : 1];
}

const [output, status] = await main();
(status === 2 ? console.error : console.log)(output);
process.exitCode = status;
