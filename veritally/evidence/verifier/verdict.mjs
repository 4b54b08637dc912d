// The whole check, and what it did and did not confirm. `options.hints` has the words for what the reader can do next,
// which differ between the command line and the page.

import { counted, demand, findings, Obstacle } from "./findings.mjs";
import { fromHex, toHex } from "./hashing.mjs";
import { decimal } from "./money.mjs";
import { DAY_MS, isObject } from "./reading.mjs";
import { reversed } from "./receipts.mjs";
import { walk } from "./walk.mjs";
import { gatherWitnesses } from "./witnesses.mjs";

const FORMAT = "veritally-evidence-1";

const rowsFrom = (first, last) => (first === last ? `decision row ${last}` : `decision rows ${first} to ${last}`);
const minute = (time) => `${time.toISOString().slice(0, 16).replace("T", " ")} UTC`;

export async function verifyBooks(source, options, bitcoin) {
  const { hints } = options;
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
  if (wanted && inOrder.some((witness) => witness.claims.size) && !options.block.length && !options.servers.length) {
    throw new Obstacle(`An anchor is required. ${hints.giveSource}`);
  }
  demand(
    witnessedThrough >= wanted,
    `An anchor is required, and no receipt for decision row ${wanted} or later leads to ${hints.ownBlock}.`,
  );
  return { facts: { chainId, head: books.head, witnessedThrough }, books };
}

function reportBooks(source, { head, chains, books, balances, state, documents, reworking }, chainId, options) {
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
  findings.confirmed.push(
    `Each entry's amount, month and coding follow from the ${counted(books.get("usage")?.seq ?? 0, "usage row")}, ` +
      "the rounding rules and the approved true-ups. Each adjustment is what its request said.",
  );
  const unnamed = [...books.values()].filter((book) => book.seq && !book.namesKnown).map((book) => book.name);
  const [doubts, files] = [findings.notConfirmed, counted(documents.size, "file")];
  if (!options.chain) {
    doubts.push(`Whose chain this is: the id came from the pack. ${options.hints.giveChain}`);
  }
  if (source.unread) {
    findings.confirmed.push(
      `Each CSV file says what the digested records say, unless it is named under ${options.hints.notConfirmed}.`,
    );
    if (documents.size) findings.confirmed.push(`Each invoice's document has its committed hash: ${files}.`);
    if (source.unread.size) {
      doubts.push(`These files, which no chain vouches for: ${[...source.unread].sort().join(", ")}.`);
    }
    if (unnamed.length) doubts.push(`The names of the columns, though not their values, in: ${unnamed.join(", ")}.`);
  } else if (documents.size) doubts.push(`The invoices' documents, which only a pack holds: ${files}.`);
  if (reworking.unswept) {
    doubts.push(
      `That rounding is final in ${counted(reworking.unswept, "provider's month", "providers' months")}, ` +
        "where usage has arrived since the last rounding entry.",
    );
  }
  doubts.push(
    "That prices, exchange rates and the choice of accounts are right, that the usage is what its source files say, " +
      "or that a true-up, accrual or allocation was asked for in the right amount.",
  );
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
  if (covered.seq) findings.confirmed.push(describe(covered, rowsFrom(1, covered.seq), bitcoin.hints));
  const doubts = Object.values(open).map((witness) =>
    describe(witness, rowsFrom(covered.seq + 1, witness.seq), bitcoin.hints),
  );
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

export function describe({ state, height, header, root }, subject, hints) {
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
    const shown = toHex(reversed(fromHex(root)));
    return (
      `The receipt for ${subject} names block ${height}, with the merkle root ${shown}. ` +
      `No header was at hand: ${hints.giveBlock(height, "HEADER")}.`
    );
  }
  const easy = header.hash.startsWith("0".repeat(16)) ? "" : " This one took far less work than a real block does.";
  return (
    `The receipt for ${subject} leads to a header for block ${height} with the hash ${header.hash}. ` +
    `That header came with the evidence, so it is not proof: anyone can make one.${easy} ` +
    `Look the block up elsewhere, and ${hints.giveBlock(height, "HASH")}.`
  );
}
