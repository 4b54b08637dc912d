// An evidence pack, as a folder or a zip. Like a server, it has an `index`, and gives the `lines` of a file, or null
// if it has no such file.

import { demand, findings, Obstacle } from "./findings.mjs";
import { newSha256 } from "./hashing.mjs";
import { isObject, parseObject, splitLines } from "./reading.mjs";

export const MAX_WHOLE_BYTES = 64 << 20;

/** For the few files that are not read as lines. */
async function whole(chunks, name) {
  let [parts, size] = [[], 0];
  for await (const chunk of chunks) {
    if ((size += chunk.length) > MAX_WHOLE_BYTES) throw new Obstacle(`${name} is too large to read.`);
    parts.push(chunk);
  }
  return new Uint8Array(await new Blob(parts).arrayBuffer());
}

export async function sha256Of(chunks) {
  const sha = newSha256();
  for await (const chunk of chunks) sha.update(chunk);
  return sha.digest("hex");
}

export class Pack {
  /** The `store` has the `names` of its files, and gives the `chunks` of each. */
  static async open(store) {
    const [files, unread] = [new Set(store.names), new Set(store.names)];
    const pack = Object.assign(new Pack(), { store, files, unread, hashes: new Map() });
    const manifest = new TextDecoder().decode(await whole(pack.read("manifest.json"), "manifest.json"));
    pack.index = parseObject(manifest, "manifest.json");
    return pack;
  }

  /** The first reading of a file also hashes it, for the manifest. */
  async *read(name) {
    const sha = this.unread.delete(name) && newSha256();
    for await (const chunk of this.store.chunks(name)) {
      if (sha) sha.update(chunk);
      yield chunk;
    }
    if (sha) this.hashes.set(name, sha.digest("hex"));
  }

  lines(name) {
    return this.files.has(name) ? splitLines(this.read(name), name) : null;
  }

  async *receipts() {
    for (const name of this.files) {
      if (/^receipts\/.*\.ots$/.test(name)) yield { name, bytes: await whole(this.read(name), name) };
    }
  }

  /** Each invoice's document is named after the hash that its record commits. */
  async checkDocuments(hashes) {
    const absent = new Map(hashes);
    for (const name of this.files) {
      const sha256 = /^reports\/invoices\/([0-9a-f]{64})\.[^/]*$/.exec(name)?.[1];
      if (!hashes.has(sha256)) continue;
      absent.delete(sha256);
      this.unread.delete(name);
      if ((await this.hashOf(name)) !== sha256) {
        findings.problems.push(`${name} is not the document that invoice ${hashes.get(sha256)} committed.`);
      }
    }
    for (const [sha256, seq] of absent) {
      findings.problems.push(`The document of invoice ${seq} is missing: reports/invoices has no file ${sha256}.`);
    }
  }

  async hashOf(name) {
    return this.hashes.get(name) ?? (await sha256Of(this.store.chunks(name)));
  }

  /** Anyone can write a new manifest, so it shows accidents only. No other check relies on its hashes. */
  async checkManifest() {
    demand(isObject(this.index.files), "manifest.json does not list the files.");
    for (const [name, sha256] of Object.entries(this.index.files)) {
      if (!this.files.has(name)) findings.problems.push(`${name} is in the manifest, but not in the pack.`);
      else if ((await this.hashOf(name)) !== sha256) {
        findings.problems.push(`${name} does not match its hash in the manifest.`);
      }
    }
  }
}
