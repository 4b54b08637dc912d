#!/usr/bin/env node
// Checks a Veritally tenant's books, from an evidence pack or from a running server.
//
// It needs Node 18.3 or later and nothing else. It writes no file, and contacts only the addresses on its command
// line. Rows are streamed and dropped once checked. Each part opens with its job, and the command line comes last.

import { parseArgs } from "node:util";

import { fileChunks, fileText, openFolder, receiptsAt, unreadable } from "./verifier/disk.mjs";
import { conclude, demand, findings, Misuse, printable } from "./verifier/findings.mjs";
import { canonical } from "./verifier/hashing.mjs";
import { Pack, sha256Of } from "./verifier/pack.mjs";
import { parse } from "./verifier/reading.mjs";
import { askedSample, drawSample } from "./verifier/sample.mjs";
import { esplora, Server } from "./verifier/server.mjs";
import { describe, verifyBooks } from "./verifier/verdict.mjs";
import { Bitcoin, gatherWitnesses } from "./verifier/witnesses.mjs";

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

To draw a sample from a pack that passed, as verify.html does:
  --sample SIZE           how many, from the pack's period
  --seed TEXT             the same seed draws the same sample
  --of WHAT               entries (the default), calls or adjustments

To try this program on published test data:
  --canonical FILE        print a JSON file in RFC 8785 form
  --stamped FILE          check any file against its --receipt, with --block or --esplora

Exit status: 0 intact, 1 not intact or could not be checked, 2 bad usage.`;

const HINTS = {
  notConfirmed: "Not confirmed",
  giveChain: "Give the id that you expect as --chain.",
  giveSource: "Give --block or --esplora to check the receipts against.",
  giveBlock: (height, part) => `give --block ${height}:${part} or --esplora URL`,
  ownBlock: "a block from --block or --esplora",
  block: (height) => `--block ${height}`,
  badBlock: "--block takes a height, a colon, and the block's hash or header in hex.",
  badHead: "--head takes a decision row's hash of 64 hex digits, with or without ROW: before it.",
};

async function verifyEvidence(options, bitcoin) {
  const source = options.pack
    ? await Pack.open(openFolder(options.pack))
    : await Server.open(options.base, options.chain, options.key);
  const { facts } = await verifyBooks(source, options, bitcoin);
  if (!options.draw || findings.problems.length) return facts;
  return { ...facts, sample: await drawSample(source, options.draw) };
}

async function verifyStampedFile(options, bitcoin) {
  const witness = (await gatherWitnesses(null, options)).get(await sha256Of(fileChunks(options.stamped)));
  demand(witness?.hasReceipt, `No receipt given is for the SHA-256 of ${options.stamped}.`);
  const standing = await witness.standing(bitcoin, options.stamped);
  const list = standing.state === "confirmed" ? findings.confirmed : findings.problems;
  list.push(describe(standing, options.stamped, HINTS));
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
    sample: text,
    seed: text,
    of: text,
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
  if (options.base && !options.chain) throw new Misuse("--base needs --chain, the id on the Evidence page.");
  if (!/^([1-9]\d*|last)$/.test(options.through ?? "last")) {
    throw new Misuse("--through takes a row's number, or last.");
  }
  if ([options.sample, options.seed, options.of].some((given) => given !== undefined)) {
    if (!options.pack) throw new Misuse("A sample is drawn from a pack. Give --pack.");
    options.draw = askedSample({ size: options.sample, seed: options.seed, of: options.of });
  }
  const address = (url) => {
    if (!/^https?:\/\/[^\s/?#@]+(\/[^\s?#]*)?$/.test(url)) {
      throw new Misuse(`${url} is not an address like https://host.`);
    }
    return url.replace(/\/+$/, "");
  };
  const [base, servers] = [options.base && address(options.base), options.esplora.map(address).map(esplora)];
  return { ...options, base, servers, hints: HINTS };
}

function sampleLines({ of, seed, population, method, rows }) {
  const line = ({ seq, date, amount, ...rest }) =>
    [seq, date, amount, ...Object.values(rest)].filter(Boolean).join("  ");
  return [`${rows.length} of the ${population} ${of}, with the seed "${seed}". ${method}`, ...rows.map(line)];
}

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
    ...section("Sample", result.sample ? sampleLines(result.sample) : []),
    ...head,
    verdict,
  ];
}

/** Gives what to print, and the exit status. Whatever goes wrong, that status is not 0. */
async function main() {
  try {
    const options = readOptions();
    if (options.help) return [USAGE, 0];
    const result = await conclude(async () => {
      try {
        if (options.canonical) return { text: canonical(parse(fileText(options.canonical), options.canonical)) };
        options.receipts = options.receipt.flatMap(receiptsAt);
        return await (options.stamped ? verifyStampedFile : verifyEvidence)(options, new Bitcoin(options));
      } catch (error) {
        throw unreadable(error);
      }
    });
    const printed = result.text ?? (options.json ? JSON.stringify(result, null, 2) : report(result).join("\n"));
    return [printed, result.valid ? 0 : 1];
  } catch (error) {
    if (error instanceof Misuse) return [`${printable(error.message)}\n\n${USAGE}`, 2];
    throw error;
  }
}

const [output, status] = await main();
(status === 2 ? console.error : console.log)(output);
process.exitCode = status;
