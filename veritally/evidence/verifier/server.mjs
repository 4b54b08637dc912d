// Node only: a running server as the source of the evidence, and Esplora servers as sources of block headers.

import { because } from "./disk.mjs";
import { Fault, notEvidence, Obstacle } from "./findings.mjs";
import { parseObject, splitLines } from "./reading.mjs";
import { readHeader } from "./receipts.mjs";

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
export class Server {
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

  receipts() {
    return [];
  }
}

/** What an Esplora server says of a block. */
export const esplora = (server) => async (height) => {
  const text = async (path) => (await get(server + path)).toString().trim();
  const blockHash = await text(`/block-height/${height}`);
  if (!/^[0-9a-f]{64}$/.test(blockHash)) throw new Obstacle(`${server} did not give the hash of block ${height}.`);
  const hex = await text(`/block/${blockHash}/header`);
  return [{ hash: blockHash }, notEvidence(() => readHeader(hex, `Block ${height} from ${server}`))];
};
