// One provider's month, worked out again: its rounding entries, its true-ups, and the offsets of usage that came late.

import {
  accountOf,
  addTo,
  apportion,
  firstDifference,
  magnitude,
  NANOS_PER_CENT,
  roundToCents,
  total,
} from "./money.mjs";

export const [ROUNDING, TRUE_UP] = ["6990", "true-up"];

/** An account whose positions' rounding comes to this much bears it itself. */
const OWN_SHARE_CENTS = 100n;

/** It posted hundredths of a yen, and all rounding to the rounding account. */
export const FIRST_RELEASE = { smallest: 1n, ownShares: false };

export const partKey = (part, account) => `${part} on ${account}`;

/** A true-up as it was approved: its cents by account, and the metered total beyond which usage is offset. */
export function readBasis({ metered_cents, shares }) {
  const byAccount = Object.entries(JSON.parse(shares)).sort(([a], [b]) => (a < b ? -1 : 1));
  const cents = byAccount.map(([account, share]) => [partKey(TRUE_UP, account), BigInt(share)]);
  return { metered: BigInt(metered_cents), shares: new Map(cents) };
}

export class Bill {
  /** By account: the cents posted for usage, the billionths by which they fall short, and the rounding entries. */
  tallies = new Map();
  /** The cents that stand posted from invoices, by `partKey`. */
  invoiced = new Map();
  bases = [];

  constructor(provider, month) {
    [this.provider, this.month] = [provider, month];
  }

  tally(account) {
    if (!this.tallies.has(account)) this.tallies.set(account, { posted: 0n, remainder: 0n, swept: 0n });
    return this.tallies.get(account);
  }

  get posted() {
    return total([...this.tallies.values()].map((tally) => tally.posted + tally.swept));
  }

  /** The exact total, rounded once. A month that was swept to hundredths of a yen stays as it is. */
  metered({ smallest }, posted = this.posted) {
    const exact = total([...this.tallies.values()].map((tally) => tally.posted * NANOS_PER_CENT + tally.remainder));
    return posted === roundToCents(exact) ? posted : roundToCents(exact, smallest);
  }

  /** By account, the entries that bring the month to its exact total. A closed month that adds up is left alone. */
  roundingDue(rules, isClosed) {
    const due = new Map();
    let left = this.metered(rules) - this.posted;
    if (!left && isClosed) return due;
    for (const [account, { remainder, swept }] of rules.ownShares ? this.tallies : []) {
      if (accountOf(account) === ROUNDING) continue;
      const bears = magnitude(roundToCents(remainder)) >= OWN_SHARE_CENTS;
      due.set(account, (bears ? roundToCents(remainder, rules.smallest) : 0n) - swept);
      left -= due.get(account);
    }
    return due.set(ROUNDING, left);
  }
}

/** What one decision row did to a bill. Its usage is already in the bill's tallies; the rest waits for `apply`. */
export class BillChange {
  rounding = new Map();
  invoiced = new Map();
  approved = new Map();
  hasUsage = false;
  swept = false;
  basis = null;

  constructor(bill) {
    this.bill = bill;
  }

  fault(rules, write) {
    const { bill } = this;
    const name = `${bill.provider} for ${bill.month}`;
    const isTrueUp = this.approved.size > 0 && !write.isReversal;
    const sweeps = this.swept || this.rounding.size || isTrueUp || (this.hasUsage && write.isImport);
    const due = sweeps ? bill.roundingDue(rules, bill.month < write.firstOpenDay.slice(0, 7)) : new Map();
    const rounding = firstDifference(due, this.rounding);
    if (rounding) {
      return (
        `The rounding of ${name} does not follow from the usage: ${rounding.wanted} was due on ${rounding.key}, ` +
        `but ${rounding.found} was posted.`
      );
    }
    const metered = bill.metered(rules, bill.posted + total([...this.rounding.values()]));
    const invoiced = firstDifference(this.invoicedDue(rules, write, metered), this.invoiced);
    if (invoiced) {
      return (
        `The true-up of ${name} does not follow from what was approved and the usage since: ` +
        `${invoiced.wanted} of ${invoiced.key} was due, but ${invoiced.found} was posted.`
      );
    }
    const basisHolds = this.basis ? this.basisHolds(write, isTrueUp, metered) : !isTrueUp;
    return basisHolds ? null : `The record of the true-up of ${name} differs from what was posted.`;
  }

  /**
   * What was approved, and any offset. Usage that arrives after a true-up was part of it, so the true-up shrinks by
   * as much, down to nothing, and grows back if that usage is undone.
   */
  invoicedDue(rules, write, metered) {
    const [due, basis] = [new Map(this.approved), this.basis ?? this.bill.bases.at(-1)];
    const weights = [...(basis?.shares.values() ?? [])];
    const approved = total(weights);
    if (!approved || !(this.hasUsage || (write.isReversal && this.basis))) return due;
    const [, wanted] = [0n, approved - (metered - basis.metered), approved].sort((a, b) => Number(a - b));
    const parts = apportion(wanted, weights, rules.smallest);
    [...basis.shares.keys()].forEach((key, at) => due.set(key, parts[at] - (this.bill.invoiced.get(key) ?? 0n)));
    return due;
  }

  /** A reversal puts back an earlier basis, or none. Any other basis is the true-up as it then stands. */
  basisHolds(write, isTrueUp, metered) {
    const { basis, bill } = this;
    if (write.isReversal) {
      const isSame = (earlier) => earlier.metered === basis.metered && !firstDifference(earlier.shares, basis.shares);
      return basis.shares.size === 0 || bill.bases.some(isSame);
    }
    const standing = new Map();
    for (const [key, cents] of [...bill.invoiced, ...this.invoiced]) {
      if (key.startsWith(partKey(TRUE_UP, ""))) addTo(standing, key, cents);
    }
    return !firstDifference(standing, basis.shares) && (!isTrueUp || basis.metered === metered);
  }

  apply() {
    for (const [account, cents] of this.rounding) this.bill.tally(account).swept += cents;
    for (const [key, cents] of this.invoiced) addTo(this.bill.invoiced, key, cents);
    if (this.basis) this.bill.bases.push(this.basis);
  }
}
