// What a check finds, and the three ways in which it can stop.

/** A reason why the evidence does not pass. */
export class Fault extends Error {}
/** A reason why the check could not be finished. It says nothing about the evidence. */
export class Obstacle extends Error {}
/** A mistake in what the person running the check gave it. */
export class Misuse extends Error {}

export function demand(condition, message) {
  if (!condition) throw new Fault(message);
}

/** For reading what is not evidence, such as a block from your own source. A flaw in that is no sign of tampering. */
export function notEvidence(read) {
  try {
    return read();
  } catch (error) {
    throw error instanceof Fault ? new Obstacle(error.message) : error;
  }
}

export const findings = { problems: [], confirmed: [], notConfirmed: [] };

export const counted = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en-US")} ${number === 1 ? one : many}`;

/** Text from the evidence must not steer a terminal, turn the writing round, or start a line of its own. */
export const printable = (text) =>
  text.replace(
    /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** Runs a check, and gives its result. Any error of another kind comes from a value that does not belong where it is. */
export async function conclude(check) {
  let [facts, unchecked] = [{}, false];
  try {
    facts = await check();
  } catch (error) {
    if (error instanceof Misuse) throw error;
    const known = error instanceof Fault || error instanceof Obstacle;
    unchecked = error instanceof Obstacle && findings.problems.length === 0;
    findings.problems.unshift(
      known ? error.message : "The evidence is malformed: a value is missing, or of the wrong kind.",
    );
  }
  const valid = findings.problems.length === 0;
  const verdict = valid ? "intact" : unchecked ? "unchecked" : "failed";
  return valid ? { valid, verdict, ...facts, ...findings } : { valid, verdict, problems: findings.problems };
}
