// A random sample that anyone can draw again from the same pack and seed.

import { Misuse } from "./findings.mjs";
import { sha256Hex } from "./hashing.mjs";
import { decimal } from "./money.mjs";
import { recordsOf } from "./reading.mjs";

const MAX_SAMPLE = 1000;
const SAMPLE_METHOD =
  "The population is numbered from 1 in the order of its book. For N = 1, 2, 3 and so on, the SHA-256 of the text " +
  "SEED,N is read as a number. Its remainder on division by the size of the population, plus 1, is drawn. Repeats are " +
  "skipped. Every item has the same chance, whatever its amount.";

const entryRow = ({ seq, ts, amount_cents, account, provider, agent, model }) => {
  return { seq, date: ts, amount: decimal(amount_cents, 2), account, provider, agent, model };
};
const callRow = ({ seq, day, nanos, feed, identity, effect }) => {
  return { seq, date: day, amount: decimal(nanos, 9), feed, id: identity, effect };
};
const adjustmentRow = ({ seq, ts, amount_cents, debit_account: debit, credit_account: credit, agent }) => {
  return { seq, date: ts, amount: decimal(amount_cents, 2), debit, credit, agent };
};

const POPULATIONS = new Map([
  ["entries", { book: "ledger", dated: "ts", rowOf: entryRow }],
  ["calls", { book: "usage", dated: "day", rowOf: callRow }],
  ["adjustments", { book: "adjustments", dated: "ts", rowOf: adjustmentRow }],
]);

export function askedSample({ size, seed, of = "entries" }) {
  if (!/^[1-9]\d*$/.test(size) || Number(size) > MAX_SAMPLE) {
    throw new Misuse(`The size of a sample is a whole number from 1 to ${MAX_SAMPLE}.`);
  }
  if (!seed?.trim()) throw new Misuse("A sample needs a seed: any text that you choose, and note down.");
  if (!POPULATIONS.has(of)) throw new Misuse("A sample is of entries, calls or adjustments.");
  return { size: Number(size), seed: seed.trim(), of };
}

/** Reads the book twice, to count and then to pick, and so holds no more than the sample. */
export async function drawSample(source, { size, seed, of }) {
  const { book, dated, rowOf } = POPULATIONS.get(of);
  const { from, to } = source.index.period ?? {};
  async function eachInPeriod(visit) {
    let number = 0;
    for await (const record of recordsOf(source, book)) {
      if (!(from && record[dated] < from) && !(to && record[dated] > to)) visit(record, ++number);
    }
    return number;
  }

  const [population, drawn, rows] = [await eachInPeriod(() => {}), new Set(), []];
  for (let n = 1; drawn.size < Math.min(size, population); n++) {
    drawn.add(Number(BigInt(`0x${sha256Hex(`${seed},${n}`, "utf8")}`) % BigInt(population)) + 1);
  }
  await eachInPeriod((record, number) => drawn.has(number) && rows.push(rowOf(record)));
  return { of, seed, size, population, method: SAMPLE_METHOD, rows };
}
