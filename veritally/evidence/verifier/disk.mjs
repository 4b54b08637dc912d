// Node only: the files on disk. Nothing is ever written.

import { createReadStream, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

import { Misuse, Obstacle } from "./findings.mjs";

const CAUSES = {
  ECONNREFUSED: "nothing is listening there",
  ENOTFOUND: "its name is not known",
  ETIMEDOUT: "it did not answer in time",
  ENOENT: "there is no such file",
  EACCES: "permission was denied",
  EISDIR: "it is a folder",
};
export const because = (code) => (code ? `: ${CAUSES[code] ?? code}` : "");

/** A file that cannot be read says nothing about the evidence. */
export const unreadable = (error) =>
  error.syscall ? new Obstacle(`${error.path ?? "A file"} could not be read${because(error.code)}.`) : error;

export async function* fileChunks(path) {
  try {
    yield* createReadStream(path);
  } catch (error) {
    throw unreadable(error);
  }
}

export const fileText = (path) => readFileSync(path, "utf8");

function* filesUnder(folder, prefix = "") {
  for (const entry of readdirSync(join(folder, prefix), { withFileTypes: true })) {
    if (entry.isDirectory()) yield* filesUnder(folder, `${prefix}${entry.name}/`);
    else yield prefix + entry.name;
  }
}

export function openFolder(folder) {
  const found = statSync(folder, { throwIfNoEntry: false });
  if (!found) throw new Misuse(`There is no folder ${folder}.`);
  if (!found.isDirectory()) throw new Misuse(`${folder} is a file. Unzip the pack, and give --pack the folder.`);
  if (!statSync(join(folder, "manifest.json"), { throwIfNoEntry: false })) {
    throw new Misuse(`${folder} has no manifest.json. Give --pack the folder that the zip was unzipped into.`);
  }
  return { names: [...filesUnder(folder)], chunks: (name) => fileChunks(join(folder, name)) };
}

export function receiptsAt(path) {
  const found = statSync(path, { throwIfNoEntry: false });
  const receipt = (name) => ({ name, bytes: readFileSync(name) });
  if (found?.isFile()) return [receipt(path)];
  const names = found ? [...filesUnder(path)].filter((name) => name.endsWith(".ots")) : [];
  if (names.length === 0) throw new Misuse(`There is no receipt at ${path}.`);
  return names.map((name) => receipt(join(path, name)));
}
