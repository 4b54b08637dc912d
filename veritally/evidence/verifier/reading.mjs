// Lines, JSON and records, read strictly.

import { demand, Fault, Obstacle } from "./findings.mjs";

export const words = (text) => text.trim().split(/\s+/);

export const DAY_MS = 86_400_000;
const MAX_LINE_CHARS = 2 ** 28;

export async function* splitLines(chunks, name) {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const decode = (chunk) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new Fault(`${name} is not UTF-8 text.`);
    }
  };
  let unfinished = "";
  for await (const chunk of chunks) {
    const lines = decode(chunk).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    if (unfinished.length > MAX_LINE_CHARS) throw new Obstacle(`${name} has a line that is too long to read.`);
    for (const line of lines) yield line;
  }
  unfinished += decode();
  if (unfinished) yield unfinished;
}

export function parse(text, what) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Fault(`${what} is not JSON.`);
  }
}

export const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

export function parseObject(text, what) {
  const value = parse(text, what);
  demand(isObject(value), `${what} is not a JSON object.`);
  return value;
}

export function pick(row, names, what) {
  const picked = {};
  for (const name of names) {
    if (row?.[name] === undefined) throw new Fault(`${what} has no ${name}.`);
    picked[name] = row[name];
  }
  return picked;
}

/** A line may say nothing but what was checked. Programs disagree on a repeated key, or on digits that do not fit. */
export function demandNoMore(line, row, names, rewritten, what) {
  const extra = Object.keys(row).find((name) => !names.includes(name));
  demand(extra === undefined, `${what} has the key ${extra}, which does not belong there.`);
  demand(line === rewritten, `${what} repeats a key, or is otherwise not spelled as Veritally writes it.`);
}

export function required(source, name) {
  const lines = source.lines(name);
  demand(lines, `${name} is missing.`);
  return lines;
}

export const nextLine = async (lines) => (await lines.next()).value;

/** A record is a flat array. An integer too large for a JavaScript number becomes a BigInt. */
export function parseRecord(line, what) {
  const values = parse(line, what);
  if (!Array.isArray(values) || values.every((value) => typeof value !== "number" || Number.isSafeInteger(value))) {
    return values;
  }
  const tokens = line.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,[\]]+/g);
  return values.map((value, at) =>
    Math.abs(value) >= 2 ** 53 && /^-?\d+$/.test(tokens[at]) ? BigInt(tokens[at]) : value,
  );
}

export function byColumn(columns, values) {
  const record = {};
  for (let at = 0; at < columns.length; at++) record[columns[at]] = values[at];
  return record;
}

/** Reads a book again, after it has passed: all of it, or the run that one decision row committed. */
export async function* recordsOf(source, book, { first, last } = { first: 1, last: Infinity }) {
  const columns = source.index.books[book];
  let seq = 0;
  for await (const line of columns ? required(source, `records/${book}.jsonl`) : []) {
    if (++seq >= first) yield byColumn(columns, parseRecord(line, `Record ${seq} of ${book}`));
    if (seq >= last) return;
  }
}
