// OpenTimestamps receipts, and the headers of Bitcoin blocks.

import { demand } from "./findings.mjs";
import { fromHex, hash, toHex } from "./hashing.mjs";

const OTS_MAGIC = "004f70656e54696d657374616d7073000050726f6f6600bf89e2e884e89294";
const [BITCOIN_TAG, PENDING_TAG] = ["0588960d73d71901", "83dfe30d2ef90c8e"];
const DIGEST_BYTES = { 0x02: 20, 0x03: 20, 0x08: 32 };
export const reversed = (bytes) => Uint8Array.from(bytes).reverse();
const OPERATIONS = {
  0x02: (message) => hash("sha1", message),
  0x03: (message) => hash("ripemd160", message),
  0x08: (message) => hash("sha256", message),
  0x67: () => null, // Keccak-256, which is not at hand. Only paths to Ethereum use it; they are read but not followed.
  0xf0: (message, argument) => Uint8Array.of(...message, ...argument),
  0xf1: (message, argument) => Uint8Array.of(...argument, ...message),
  0xf2: reversed,
  0xf3: (message) => new TextEncoder().encode(toHex(message)),
};

/** Follows every path of an OpenTimestamps file. Gives its digest, and the merkle roots that it claims for blocks. */
export function readReceipt(bytes, what) {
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
    const tag = toHex(take(8));
    const size = length(0, 8192);
    const end = at + size;
    if (tag === BITCOIN_TAG) {
      const height = integer();
      check(at === end, "a block height is malformed");
      if (message?.length === 32) receipt.claims.push({ height, root: toHex(message) });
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

  check(toHex(take(OTS_MAGIC.length / 2)) === OTS_MAGIC && integer() === 1, "its first bytes are wrong");
  const size = DIGEST_BYTES[byte()];
  check(size, "its digest is of an unknown kind");
  const digest = take(size);
  node(digest, 1);
  check(at === bytes.length, "bytes follow its end");
  return { ...receipt, digest: toHex(digest) };
}

export function readHeader(hex, what) {
  demand(/^[0-9a-f]{160}$/i.test(hex), `${what} is not an 80-byte block header.`);
  const bytes = fromHex(hex);
  const number = (at) => new DataView(bytes.buffer).getUint32(at, true);
  const blockHash = toHex(reversed(hash("sha256", hash("sha256", bytes))));
  const bits = number(72);
  const target = (BigInt(bits & 0x7fffff) << BigInt(8 * (bits >>> 24))) >> 24n;
  demand(BigInt(`0x${blockHash}`) <= target, `${what} does not meet its own proof-of-work target.`);
  return { hash: blockHash, root: toHex(bytes.subarray(36, 68)), time: new Date(1000 * number(68)) };
}
