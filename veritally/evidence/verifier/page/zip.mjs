// A zip as the store of a pack. Each file is inflated as a stream of its own.

import { demand, Fault, Obstacle } from "../findings.mjs";
import { MAX_WHOLE_BYTES } from "../pack.mjs";

const [END_MARK, END64_LOCATOR_MARK, CENTRAL_MARK, LOCAL_MARK] = [0x06054b50, 0x07064b50, 0x02014b50, 0x04034b50];
const [STORED, DEFLATED] = [0, 8];
const SLICE_BYTES = 1 << 17;
const SMALL_BYTES = 1 << 20;
const IN_ZIP64 = 0xffffffff;

/** A small file is read once, as each reading has a cost of its own. */
async function readable(file) {
  const read = (from, to) =>
    file
      .slice(from, to)
      .arrayBuffer()
      .catch(() => {
        throw new Obstacle(`${file.name} could not be read. If it was moved or changed, choose it again.`);
      });
  const all = file.size <= SMALL_BYTES && (await read(0, file.size));
  return { name: file.name, size: file.size, read: all ? (from, to) => all.slice(from, to) : read };
}

/** Little-endian fields of a part of the file. */
async function zipFields(file, from, length) {
  const buffer = await file.read(from, from + length);
  const view = new DataView(buffer);
  return {
    bytes: new Uint8Array(buffer),
    u16: (at) => view.getUint16(at, true),
    u32: (at) => view.getUint32(at, true),
    u64: (at) => Number(view.getBigUint64(at, true)),
    text: (at, size) => new TextDecoder().decode(new Uint8Array(buffer, at, size)),
  };
}

async function centralDirectory(file) {
  const tail = await zipFields(file, Math.max(0, file.size - 65_577), 65_577);
  let at = tail.bytes.length - 22;
  while (at >= 0 && tail.u32(at) !== END_MARK) at--;
  if (at < 0) throw new Obstacle(`${file.name} is not a zip, or only part of one. Choose the evidence pack itself.`);
  let [size, from] = [tail.u32(at + 12), tail.u32(at + 16)];
  if (at >= 20 && tail.u32(at - 20) === END64_LOCATOR_MARK) {
    const end = await zipFields(file, tail.u64(at - 12), 56);
    [size, from] = [end.u64(40), end.u64(48)];
  }
  if (size > MAX_WHOLE_BYTES) throw new Obstacle(`${file.name} has too many files to be an evidence pack.`);
  return zipFields(file, from, size);
}

/** Sizes come from the central directory: a pack is written as a stream, so its local headers may lack them. */
function* zipMembers(directory) {
  for (let at = 0; at < directory.bytes.length;) {
    demand(directory.u32(at) === CENTRAL_MARK, "The zip's list of files is damaged.");
    const [extras, method] = [at + 46 + directory.u16(at + 28), directory.u16(at + 10)];
    const [name, end] = [directory.text(at + 46, extras - at - 46), extras + directory.u16(at + 30)];
    let numbers = [24, 20, 42].map((field) => directory.u32(at + field));
    for (let extra = extras; extra + 4 <= end; extra += 4 + directory.u16(extra + 2)) {
      let next = extra - 4;
      if (directory.u16(extra) === 1) numbers = numbers.map((n) => (n === IN_ZIP64 ? directory.u64((next += 8)) : n));
    }
    if (directory.u16(at + 8) & 1 || ![STORED, DEFLATED].includes(method)) {
      throw new Obstacle(`${name} is encrypted, or packed in a way that this page cannot read.`);
    }
    const [size, packed, from] = numbers;
    if (!name.endsWith("/")) yield { name, method, size, packed, from };
    at = end + directory.u16(at + 32);
  }
}

async function* memberChunks(file, { name, method, size, packed, from }) {
  const header = await zipFields(file, from, 30 + 4096);
  const named = header.u32(0) === LOCAL_MARK && header.text(30, header.u16(26)) === name;
  demand(named, `The zip is damaged at ${name}, or has another name for it.`);
  let at = from + 30 + header.u16(26) + header.u16(28);
  const end = at + packed;
  const slices = new ReadableStream({
    async pull(stream) {
      if (at >= end) return stream.close();
      stream.enqueue((await zipFields(file, at, Math.min(SLICE_BYTES, end - at))).bytes);
      at += SLICE_BYTES;
    },
  });
  const reader = (method === STORED ? slices : slices.pipeThrough(new DecompressionStream("deflate-raw"))).getReader();
  const damaged = (error) => {
    throw error instanceof Obstacle ? error : new Fault(`${name} is damaged in the zip.`);
  };
  let left = size;
  try {
    for (let chunk; (chunk = (await reader.read().catch(damaged)).value);) {
      if ((left -= chunk.length) < 0) damaged();
      yield chunk;
    }
    if (left) damaged();
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** `onBytes` hears of each chunk that is read. */
export async function openZip(chosen, onBytes) {
  try {
    new DecompressionStream("deflate-raw");
  } catch {
    throw new Obstacle("This browser is too old to unpack a zip. Use a current Chrome, Edge, Firefox or Safari.");
  }
  const file = await readable(chosen);
  const members = [...zipMembers(await centralDirectory(file))];

  // Two files that unzip to one place would let a reader see the one that was not checked.
  const places = new Set();
  for (const { name } of members) {
    const plain = !name.includes("\\") && name.split("/").every((part) => part && !/[. ]$/.test(part));
    demand(plain, `The zip has a file named ${name}, which could take the place of another.`);
    demand(!places.has(name.toLowerCase()), `The zip has two files named ${name}.`);
    places.add(name.toLowerCase());
  }

  // A pack that was unzipped and zipped again has its files in a folder.
  const manifests = members.filter(({ name }) => /^([^/]+\/)?manifest\.json$/.test(name)).map(({ name }) => name);
  if (manifests.length !== 1) throw new Obstacle(`${file.name} is not an evidence pack: it needs one manifest.json.`);
  const folder = manifests[0].slice(0, -"manifest.json".length);
  const inside = (name) => (name.startsWith(folder) ? name.slice(folder.length) : `../${name}`);
  const byName = new Map(members.map((member) => [inside(member.name), member]));
  return {
    names: [...byName.keys()],
    size: members.reduce((sum, member) => sum + member.size, 0),
    async *chunks(name) {
      for await (const chunk of memberChunks(file, byName.get(name))) {
        onBytes(chunk.length);
        yield chunk;
      }
    },
  };
}
