// The page's worker. It checks one pack, and then answers for the views of that pack.

import { conclude, findings, Misuse } from "../findings.mjs";
import { MAX_WHOLE_BYTES, Pack } from "../pack.mjs";
import { verifyBooks } from "../verdict.mjs";
import { Bitcoin } from "../witnesses.mjs";
import { Tracer, trialBalanceSection } from "./tracing.mjs";
import { openZip } from "./zip.mjs";

const HINTS = {
  notConfirmed: "“What was not checked”",
  giveChain: "Enter the id that you expect under “What you know from elsewhere”.",
  giveSource: "Enter a Bitcoin block to check the receipts against.",
  giveBlock: (height, part) => `enter ${height}:${part} under “What you know from elsewhere”`,
  ownBlock: "a block that you entered",
  block: (height) => `The header that you entered for block ${height}`,
  badBlock: "Enter a Bitcoin block as its height, a colon, and its hash.",
  badHead: "Enter a head as an earlier check gave it: the row's number, a colon, and 64 letters and digits.",
};

let tracer = null;
let [bytesRead, bytesInAll, shownAt] = [0, 0, performance.now()];

function advance(bytes) {
  bytesRead += bytes;
  if (tracer || performance.now() - shownAt < 200) return;
  shownAt = performance.now();
  postMessage({ progress: bytesRead / bytesInAll });
}

async function check({ files, known }) {
  const isReceipt = (file) => /\.ots$/i.test(file.name);
  const packs = files.filter((file) => !isReceipt(file));
  if (packs.length !== 1) throw new Misuse("Choose one evidence pack, a zip, with any .ots receipts that you kept.");
  const receipts = [];
  for (const file of files.filter(isReceipt)) {
    receipts.push({ name: file.name, bytes: new Uint8Array(await file.slice(0, MAX_WHOLE_BYTES).arrayBuffer()) });
  }
  return conclude(async () => {
    const options = { ...known, receipts, servers: [], hints: HINTS };
    const [bitcoin, zip] = [new Bitcoin(options), await openZip(packs[0], advance)];
    bytesInAll = zip.size;
    const pack = await Pack.open(zip);
    const { facts, books } = await verifyBooks(pack, options, bitcoin);
    if (findings.problems.length === 0) tracer = new Tracer(pack, books);
    return { ...facts, name: books.state.get("setting name"), trialBalance: trialBalanceSection(books) };
  });
}

onmessage = async ({ data: { id, asked } }) => {
  try {
    postMessage({ id, answer: await (asked.view ? tracer[asked.view](asked) : check(asked)) });
  } catch (error) {
    postMessage({ id, refusal: error.message });
  }
};
