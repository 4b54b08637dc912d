// Money is BigInt: cents in the books, and billionths (nanos) in the usage. No sum is taken in floating point.

import { words } from "./reading.mjs";

export const NANOS_PER_CENT = 10_000_000n;

/** ISO 4217 gives these no minor unit, so the least that can be posted is 100 cents. */
export const WHOLE_CURRENCIES = words("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF");

export const CLEARING = "2000";

/** A coding such as 6000/SALES counts towards its account. */
export const accountOf = (coding) => coding.split("/")[0];

export const magnitude = (number) => (number < 0n ? -number : number);
export const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0n);
export const addTo = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0n) + amount);

/** Half away from zero, to a multiple of `smallest` cents. */
export function roundToCents(nanos, smallest = 1n) {
  const unit = NANOS_PER_CENT * smallest;
  const cents = ((magnitude(nanos) + unit / 2n) / unit) * smallest;
  return nanos < 0n ? -cents : cents;
}

/** Splits an amount in proportion to the weights, losing nothing: the largest remainders round up, the first first. */
export function apportion(cents, weights, smallest = 1n) {
  if (smallest > 1n && cents % smallest === 0n) return apportion(cents / smallest, weights).map((n) => n * smallest);
  if (cents < 0n) return apportion(-cents, weights).map((part) => -part);
  const sum = total(weights);
  if (sum < 0n) {
    const opposite = weights.map((weight) => -weight);
    return apportion(cents, opposite);
  }
  const shares = weights.map((weight) => {
    const remainder = (((cents * weight) % sum) + sum) % sum;
    return { remainder, part: (cents * weight - remainder) / sum };
  });
  const left = Number(cents - total(shares.map((share) => share.part)));
  for (const share of [...shares].sort((a, b) => Number(b.remainder - a.remainder)).slice(0, left)) share.part++;
  return shares.map((share) => share.part);
}

/** An integer count of hundredths or billionths, with at least two decimals. */
export function decimal(integer, places) {
  const [, sign, digits] = /^(-?)(.*)$/s.exec(String(integer));
  const padded = digits.padStart(places + 1, "0");
  return `${sign}${padded.slice(0, -places)}.${padded.slice(-places).replace(/0+$/, "").padEnd(2, "0")}`;
}

/** The first key at which two maps of cents differ, with both amounts. */
export function firstDifference(due, posted) {
  for (const key of [...due.keys(), ...posted.keys()]) {
    const [wanted, found] = [due.get(key) ?? 0n, posted.get(key) ?? 0n];
    if (wanted !== found) return { key, wanted: decimal(wanted, 2), found: decimal(found, 2) };
  }
  return null;
}
