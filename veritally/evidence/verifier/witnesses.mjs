// What shows that the history was not rewritten: Bitcoin, and the heads and receipts that an auditor kept.

import { demand, Fault, Misuse, notEvidence, Obstacle } from "./findings.mjs";
import { demandNoMore, parseObject, pick, required, words } from "./reading.mjs";
import { readHeader, readReceipt } from "./receipts.mjs";

/** What the person running this knows of Bitcoin. Nothing that came with the evidence is ever put in here. */
export class Bitcoin {
  constructor({ block: blocks, servers, hints }) {
    this.servers = servers;
    this.hints = hints;
    this.asked = new Set();
    this.blocks = new Map();
    for (const text of blocks) {
      const [, height, hex] = /^(\d+):([0-9a-f]{64}|[0-9a-f]{160})$/.exec(text.trim().toLowerCase()) ?? [];
      if (!hex) throw new Misuse(hints.badBlock);
      const block = hex.length === 64 ? { hash: hex } : notEvidence(() => readHeader(hex, hints.block(height)));
      this.learn(Number(height), block);
    }
  }

  learn(height, block) {
    const known = this.blocks.get(height);
    if (known && known.hash !== block.hash) throw new Obstacle(`Your sources disagree about block ${height}.`);
    this.blocks.set(height, { ...known, ...block });
  }

  async block(height) {
    for (const ask of this.asked.has(height) ? [] : this.servers) {
      for (const block of await ask(height)) this.learn(height, block);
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

function fromBase64(text, what) {
  try {
    return Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
  } catch {
    throw new Fault(`${what} is not a well-formed receipt: it is not in base64.`);
  }
}

export async function gatherWitnesses(source, options) {
  const witnesses = new Map();
  const about = (digest) => witnesses.get(digest) ?? witnesses.set(digest, new Witness()).get(digest);
  const add = (bytes, what) => {
    const receipt = readReceipt(bytes, what);
    about(receipt.digest).add(receipt);
    return receipt;
  };

  for (const text of options.head) {
    const [, seq, digest] = /^(?:(\d+):)?([0-9a-f]{64})$/.exec(text.trim().toLowerCase()) ?? [];
    if (!digest) throw new Misuse(options.hints.badHead);
    about(digest).kept = true;
    if (seq) about(digest).rows.add(Number(seq));
  }
  for (const { name, bytes } of options.receipts) about(notEvidence(() => add(bytes, name)).digest).kept = true;
  if (!source) return witnesses;

  for await (const { name, bytes } of source.receipts()) add(bytes, name);
  for await (const line of required(source, "receipts/anchors.jsonl")) {
    const row = parseObject(line, "A line of anchors.jsonl");
    const { seq, rowHash, receipt, height, header } = pick(row, ANCHOR_KEYS, "A line of anchors.jsonl");
    const what = `The anchor of decision row ${seq}`;
    demandNoMore(line, row, ANCHOR_KEYS, JSON.stringify(row), what);
    const { digest, claims } = add(fromBase64(String(receipt), what), what);
    demand(digest === rowHash, `${what} has the receipt of another hash.`);
    const claimed = height === null ? header === null : claims.some((claim) => claim.height === height);
    demand(claimed, `${what} was changed: its height is not that of a block that its receipt names.`);
    about(rowHash).rows.add(seq);
    if (header) about(rowHash).headers.set(height, readHeader(header, `The header supplied for block ${height}`));
  }
  return witnesses;
}
