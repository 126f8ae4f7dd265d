// How `idle: auto` does while it has had little time to learn.
import { compareIdleRules, EIGHT_HOURS, lacking } from '../support/azure-trace.mjs';

export const skip = lacking(EIGHT_HOURS);
export const timeoutMs = 900_000;

export async function run(bench) {
  return Object.values((await compareIdleRules(bench, EIGHT_HOURS)).figures);
}
