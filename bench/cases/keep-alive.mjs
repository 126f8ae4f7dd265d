// Checks the simulator against results that were worked out from the trace without it.
import { lacking, prepareTrace, TWELVE_DAYS } from '../support/azure-trace.mjs';

export const skip = lacking(TWELVE_DAYS);
export const timeoutMs = 3_600_000;

/** Cold starts and replica-minutes, where a start and a request take no time. */
const REFERENCE = {
  '1m': [488_038, 1_728_837],
  '5m': [86_722, 3_091_266],
  '10m': [43_946, 3_452_518],
  '20m': [20_578, 3_766_829],
  '60m': [5404, 4_327_917],
  '120m': [3320, 4_561_134],
};
const EXACTLY = { of: 'added', atLeast: 0, atMost: 0 };

export async function run(bench) {
  const { LULL_BENCH_KEEP_ALIVE: asked = '60m' } = process.env;
  const periods = asked === 'all' ? Object.keys(REFERENCE) : asked.split(',');
  if (!periods.every((idle) => Object.hasOwn(REFERENCE, idle))) {
    throw new Error(`LULL_BENCH_KEEP_ALIVE takes all, or some of ${Object.keys(REFERENCE).join(',')}`);
  }
  const replay = prepareTrace(bench, TWELVE_DAYS, { startup: '0s', takesSeconds: 0 });
  const figures = [];
  for (const idle of periods) {
    const { coldStarts, replicaMinutes } = await replay(idle);
    const checked = (measure, value, unit, expected) => ({
      measure: `${measure} with idle: ${idle}`,
      value,
      unit,
      baseline: { name: 'the reference', value: expected },
      mustReach: EXACTLY,
    });
    figures.push(
      checked('Cold starts', coldStarts, '', REFERENCE[idle][0]),
      checked('Replica time', replicaMinutes, 'min', REFERENCE[idle][1]),
    );
  }
  return figures;
}
