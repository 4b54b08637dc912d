// The access report, written again from the decision rows that gave and ended access.

import { Copy, textCell } from "./copies.mjs";
import { demand } from "./findings.mjs";
import { DAY_MS, words } from "./reading.mjs";

const OPENINGS = words("tenant.create access.adopt");
const ACCESS_ACTIONS = [...OPENINGS, ...words("member.set member.remove key.create key.revoke login.change")];
const ACCESS_TITLES = [
  "Who,Kind,Role,Limited to,Could,From (UTC),Granted by,Granted in row",
  "Until (UTC),Ended by,Ended in row,Why it ended,Groups,Key owner,Key valid through,Note",
].flatMap((titles) => titles.split(","));
const POWERS = [
  "read the books",
  "send usage or ask the gate",
  "import or reclassify",
  "approve, close or reopen",
  "change accounts, rules, members, keys or settings",
];
const ROLE_POWERS = { viewer: [0, 1], preparer: [0, 3], approver: [0, 4], admin: [0, 5], ingest: [1, 2] };
const FOUND_AT_UPGRADE = "Found at the upgrade. The earlier release did not record since when, or who granted it.";
const FOUND_OFF = "Found switched off at the upgrade. Since when is not recorded";
const FURTHEST_ZONE_MS = (14 * DAY_MS) / 24;

const limitText = (limit = {}) =>
  Object.keys(limit)
    .sort()
    .map((key) => `${key}=${limit[key].join(", ")}`)
    .join("; ");

/** Text of this form sorts by code point, as the server sorts names. */
const inPointOrder = (text) => Array.from(text, (char) => char.codePointAt(0).toString(16).padStart(6, "0")).join("");

export class AccessReport {
  rows = [];
  periods = [];
  open = new Map();
  members = new Map();
  keys = new Map();

  see({ seq, createdAt, agent, action, inputs, outputs, decisionReason }) {
    const own = action.slice("veritally.".length);
    if (!ACCESS_ACTIONS.includes(own)) return;
    const event = { at: createdAt, by: agent, seq };
    this.rows.push({ event, action: own, inputs, result: outputs.result, reason: decisionReason });
  }

  /** Books that only the first release has written to do not record their operators, so their report is left unread. */
  async compare(source) {
    const opening = this.rows.find((row) => OPENINGS.includes(row.action) && "operators" in row.inputs);
    if (!opening || !source.unread) return;
    this.replay(opening);
    const place = ({ kind, access }) => `${Number(kind === "Key")}${inPointOrder(access.who)}`;
    this.periods.sort((a, b) => (place(a) < place(b) ? -1 : Number(place(a) > place(b))));
    const copy = new Copy(source, "reports/access.csv", ACCESS_TITLES);
    for (const period of this.periods) {
      const expired = expiryOf(period.access.lastDay, source.index);
      if (expired && !(period.end.at < expired)) Object.assign(period, { end: { at: expired }, why: "Expired" });
      await copy.expect(accessCells(period));
    }
    await copy.finish();
  }

  replay({ event: opened, action, inputs }) {
    const foundOff = inputs.switched_off ?? [];
    [this.operators, this.off] = [new Set(inputs.operators), new Set(foundOff)];
    this.beforeUpgrade = action !== "tenant.create";
    for (const email of this.operators) this.note("Operator", email, this.beforeUpgrade ? { seq: opened.seq } : opened);
    for (const period of this.periods) {
      period.note = this.beforeUpgrade ? FOUND_AT_UPGRADE : "An operator already when the tenant was created.";
    }
    for (const row of this.rows) {
      // The row that adopts what was found comes just after the first write of the new release.
      if (this.beforeUpgrade && row.event.seq >= opened.seq - 1) {
        this.beforeUpgrade = false;
        for (const email of foundOff) this.noteLogin(email, { at: row.event.at, seq: opened.seq }, FOUND_OFF);
      }
      this.follow(row);
    }
  }

  follow({ event, action, inputs, result, reason }) {
    const { email, prefix } = inputs;
    const lapsed = result.keys_revoked ?? [];
    if (action === "member.set") this.members.set(email, inputs);
    if (action === "member.remove") this.members.delete(email);
    if (action === "key.create") this.keys.set(prefix, inputs);
    if ("operator" in inputs) this.operators[inputs.operator ? "add" : "delete"](email);
    if ("active" in inputs) this.off[inputs.active ? "delete" : "add"](email);
    for (const each of action === "key.revoke" ? [prefix] : lapsed) this.keys.delete(each);

    const ofMember = { "member.set": "Role changed", "member.remove": reason || "Removed" }[action];
    const ofLogin = inputs.active === false ? "Login switched off" : "No longer an operator";
    if (email) this.noteLogin(email, event, ofMember ?? ofLogin);
    if (prefix) this.note("Key", prefix, event, "Revoked");
    for (const each of lapsed) this.note("Key", each, event, "Its owner's access ended or narrowed");
  }

  noteLogin(email, event, why) {
    for (const kind of ["Member", "Operator"]) this.note(kind, email, event, why);
  }

  /** Ends the open period, and starts the next, if the access is no longer what it was. */
  note(kind, name, event, why) {
    const id = `${kind} ${name}`;
    const [access, period] = [this.accessOf(kind, name), this.open.get(id)];
    if (JSON.stringify(access) === JSON.stringify(period?.access)) return;
    if (period) {
      const changed = access?.limit === period.access.limit ? "Groups changed" : "Limit changed";
      Object.assign(period, { end: event, why: access?.role === period.access.role ? changed : why });
      this.open.delete(id);
    }
    if (access) {
      this.periods.push({ kind, access, start: event, end: {} });
      this.open.set(id, this.periods.at(-1));
    }
  }

  accessOf(kind, name) {
    if (kind !== "Key" && !this.beforeUpgrade && this.off.has(name)) return undefined;
    if (kind === "Operator") return this.operators.has(name) ? { who: name, role: "admin" } : undefined;
    const given = (kind === "Key" ? this.keys : this.members).get(name);
    if (!given) return undefined;
    const [role, limit] = [given.role, limitText(given.segments)];
    if (kind === "Member") return { who: name, role, limit, groups: given.groups?.join(", ") ?? "" };
    return { who: `${given.name} (${name})`, role, limit, owner: given.owner, lastDay: given.expires_on };
  }
}

/** Computers differ in their tables of time zones, so the manifest says when a day ended, and any zone's end will do. */
function expiryOf(lastDay, { expiries, createdAt }) {
  if (!lastDay) return undefined;
  const [said, inUtc] = [expiries?.[lastDay], Date.parse(lastDay) + DAY_MS];
  const fits = said
    ? Math.abs(Date.parse(said) - inUtc) <= FURTHEST_ZONE_MS
    : Date.parse(createdAt) <= inUtc + FURTHEST_ZONE_MS;
  demand(fits, `manifest.json is wrong about when keys that were valid through ${lastDay} expired.`);
  return said;
}

function accessCells({ kind, access, start, end, why, note }) {
  const could = access.limit ? "read their own spend" : POWERS.slice(...ROLE_POWERS[access.role]).join("; ");
  const cells = [access.who, kind, access.role, access.limit, could, start.at, start.by, start.seq];
  cells.push(end.at, end.by, end.seq, why, access.groups, access.owner, access.lastDay, note);
  return cells.map((cell) => textCell(cell ?? null));
}
