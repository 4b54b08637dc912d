// SHA-256, SHA-1 and RIPEMD-160, in the shape of Node's `createHash`. A browser's own SHA-256 cannot take a stream.
// SHA-256 follows FIPS 180-4, and does nearly all the work. The other two occur only in receipts.

const PRIMES = [];
for (let n = 2; PRIMES.length < 64; n++) if (PRIMES.every((prime) => n % prime)) PRIMES.push(n);

/** The first 32 bits after the point of a square or cube root, found in integers. */
function rootBits(prime, degree) {
  let root = 0n;
  for (let bit = 1n << 36n; bit; bit >>= 1n) if ((root | bit) ** degree <= BigInt(prime) << (32n * degree)) root |= bit;
  return Number(BigInt.asIntN(32, root));
}

const SHA256_START = PRIMES.slice(0, 8).map((prime) => rootBits(prime, 2n));
const SHA256_ROUNDS = Int32Array.from(PRIMES, (prime) => rootBits(prime, 3n));
const SHA1_START = [0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0];
const schedule = new Int32Array(80);

const rotated = (word, bits) => (word << bits) | (word >>> (32 - bits));

/** Each of these takes in the 64-byte blocks of `view` up to `end`. */
function sha256Blocks(state, view, end) {
  const [w, k] = [schedule, SHA256_ROUNDS];
  for (let at = 0; at < end; at += 64) {
    for (let i = 0; i < 16; i++) w[i] = view.getInt32(at + 4 * i);
    for (let i = 16; i < 64; i++) {
      const x = w[i - 15];
      const y = w[i - 2];
      const s0 = rotated(x, 25) ^ rotated(x, 14) ^ (x >>> 3);
      const s1 = rotated(y, 15) ^ rotated(y, 13) ^ (y >>> 10);
      w[i] = (w[i - 16] + s0 + w[i - 7] + s1) | 0;
    }
    let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
    for (let i = 0; i < 64; i++) {
      const t1 = (h + (rotated(e, 26) ^ rotated(e, 21) ^ rotated(e, 7)) + (g ^ (e & (f ^ g))) + k[i] + w[i]) | 0;
      const t2 = ((rotated(a, 30) ^ rotated(a, 19) ^ rotated(a, 10)) + ((a & b) | (c & (a | b)))) | 0;
      (h = g), (g = f), (f = e), (e = (d + t1) | 0);
      (d = c), (c = b), (b = a), (a = (t1 + t2) | 0);
    }
    (state[0] += a), (state[1] += b), (state[2] += c), (state[3] += d);
    (state[4] += e), (state[5] += f), (state[6] += g), (state[7] += h);
  }
}

const SHA1_ROUNDS = [0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6];

function sha1Blocks(state, view, end) {
  const w = schedule;
  for (let at = 0; at < end; at += 64) {
    let [a, b, c, d, e] = state;
    for (let i = 0; i < 80; i++) {
      w[i] = i < 16 ? view.getInt32(at + 4 * i) : rotated(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
      const round = Math.floor(i / 20);
      const mixed = round === 0 ? (b & c) | (~b & d) : round === 2 ? (b & c) | (b & d) | (c & d) : b ^ c ^ d;
      [a, b, c, d, e] = [(rotated(a, 5) + mixed + e + SHA1_ROUNDS[round] + w[i]) | 0, a, rotated(b, 30), c, d];
    }
    [a, b, c, d, e].forEach((word, i) => (state[i] += word));
  }
}

// RIPEMD-160 runs two lines side by side. Each round orders the words by one more turn of the same permutation, and
// a word's shift depends on the round and the word.
const RIPEMD_TURN = [7, 4, 13, 1, 10, 6, 15, 3, 12, 0, 9, 5, 2, 14, 11, 8];
const RIPEMD_SHIFTS = [
  [11, 14, 15, 12, 5, 8, 7, 9, 11, 13, 14, 15, 6, 7, 9, 8],
  [12, 13, 11, 15, 6, 9, 9, 7, 12, 15, 11, 13, 7, 8, 7, 7],
  [13, 15, 14, 11, 7, 7, 6, 8, 13, 14, 13, 12, 5, 5, 6, 9],
  [14, 11, 12, 14, 8, 6, 5, 5, 15, 12, 15, 14, 9, 9, 8, 6],
  [15, 12, 13, 13, 9, 5, 8, 6, 14, 11, 12, 11, 8, 6, 5, 5],
];
const RIPEMD_MIXES = [
  (x, y, z) => x ^ y ^ z,
  (x, y, z) => (x & y) | (~x & z),
  (x, y, z) => (x | ~y) ^ z,
  (x, y, z) => (x & z) | (y & ~z),
  (x, y, z) => x ^ (y | ~z),
];
const RIPEMD_LINES = [
  { word: (i) => i, mixes: RIPEMD_MIXES, adds: [0, 0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xa953fd4e] },
  {
    word: (i) => (9 * i + 5) % 16,
    mixes: [...RIPEMD_MIXES].reverse(),
    adds: [0x50a28be6, 0x5c4dd124, 0x6d703ef3, 0x7a6d76e9, 0],
  },
];

function ripemdBlocks(state, view, end) {
  for (let at = 0; at < end; at += 64) {
    const [left, right] = RIPEMD_LINES.map(({ word, mixes, adds }) => {
      let [a, b, c, d, e] = state;
      let order = RIPEMD_TURN.map((_, i) => word(i));
      for (let round = 0; round < 5; round++, order = order.map((i) => RIPEMD_TURN[i])) {
        for (const i of order) {
          const sum = (a + mixes[round](b, c, d) + view.getInt32(at + 4 * i, true) + adds[round]) | 0;
          [a, b, c, d, e] = [e, (rotated(sum, RIPEMD_SHIFTS[round][i]) + e) | 0, b, rotated(c, 10), d];
        }
      }
      return [a, b, c, d, e];
    });
    state.set(state.map((_, i) => state[(i + 1) % 5] + left[(i + 2) % 5] + right[(i + 3) % 5]));
  }
}

const ALGORITHMS = {
  sha256: { start: SHA256_START, blocks: sha256Blocks, littleEndian: false },
  sha1: { start: SHA1_START, blocks: sha1Blocks, littleEndian: false },
  ripemd160: { start: SHA1_START, blocks: ripemdBlocks, littleEndian: true },
};

// Every hash works in this one buffer, since making a typed array for each short row costs more than hashing it.
const WORK_BYTES = 1 << 16;
const work = new Uint8Array(WORK_BYTES + 192);
const workView = new DataView(work.buffer);
const utf8 = new TextEncoder();
const HEX_PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

class Hash {
  /** The bytes that do not yet fill a block, and the UTF-8 text that follows them. */
  rest = [];
  text = "";
  length = 0;

  constructor(algorithm) {
    this.algorithm = algorithm;
    this.state = new Int32Array(algorithm.start);
  }

  update(data, encoding) {
    if (typeof data === "string" && encoding !== "latin1") {
      this.text += data;
      if (this.text.length > WORK_BYTES) this.takeText();
      return this;
    }
    this.takeText();
    for (let from = 0; from < data.length; from += WORK_BYTES) {
      const [size, at] = [Math.min(WORK_BYTES, data.length - from), this.rest.length];
      if (typeof data === "string") for (let i = 0; i < size; i++) work[at + i] = data.charCodeAt(from + i);
      else work.set(data.subarray(from, from + size), at);
      this.take(size);
    }
    return this;
  }

  takeText() {
    const { text } = this;
    this.text = "";
    if (text) this.update(utf8.encode(text));
  }

  /** Takes in the `size` bytes that stand in the buffer after room for the rest. */
  take(size) {
    const { rest } = this;
    for (let i = 0; i < rest.length; i++) work[i] = rest[i];
    const filled = rest.length + size;
    const end = filled - (filled % 64);
    this.algorithm.blocks(this.state, workView, end);
    this.rest = [];
    for (let i = end; i < filled; i++) this.rest.push(work[i]);
    this.length += size;
  }

  digest(encoding) {
    this.takeText();
    const { littleEndian } = this.algorithm;
    const at = this.rest.length;
    const end = at < 56 ? 64 : 128;
    work.fill(0, at, end)[at] = 0x80;
    workView.setBigUint64(end - 8, BigInt(this.length) * 8n, littleEndian);
    this.take(end - at);
    const size = 4 * this.state.length;
    for (let i = 0; i < size; i += 4) workView.setInt32(i, this.state[i / 4], littleEndian);
    if (encoding !== "hex") return work.slice(0, size);
    let hex = "";
    for (let i = 0; i < size; i++) hex += HEX_PAIRS[work[i]];
    return hex;
  }
}

const createHash = (name) => new Hash(ALGORITHMS[name]);
