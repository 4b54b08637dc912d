// The hash rules. Node brings `createHash`; the page has its own.

import { createHash } from "node:crypto";

import { demand } from "./findings.mjs";
import { words } from "./reading.mjs";

export const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
export const fromHex = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));

export const newSha256 = () => createHash("sha256");
export const hash = (algorithm, bytes) => createHash(algorithm).update(bytes).digest();
export const sha256Hex = (text, encoding) => createHash("sha256").update(text, encoding).digest("hex");

/** RFC 8785. JavaScript's own order of strings and spelling of numbers are the ones that it prescribes. */
export function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value !== null && typeof value === "object") {
    const members = Object.keys(value)
      .sort()
      .map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
    return `{${members.join(",")}}`;
  }
  demand(typeof value !== "number" || Number.isFinite(value), "A number is too large for JSON.");
  return JSON.stringify(value);
}

export const DECISION_GENESIS = "0".repeat(64);
export const DECISION_FIELDS = words(`seq prevHash chainId agent action model inputs sources outputs confidence decision
  decisionReason policyVersion createdAt`);

export const decisionHash = (body) => sha256Hex(`vaspera-mesh-ledger-v2\n${body}`, "utf8");

export const SPEND_GENESIS = "GENESIS";
export const SPEND_CHAINS = {
  ledger: { noun: "Ledger entry", body: words("seq ts source model agent principal policy amount lines attributed") },
  adjustments: { noun: "Adjustment", body: words("type ts agent amount lines") },
};

export function spendHash(previous, body) {
  const text = `${previous}|${JSON.stringify(body)}`;
  return sha256Hex(text, /[^\x00-\xff]/.test(text) ? "utf8" : "latin1");
}
