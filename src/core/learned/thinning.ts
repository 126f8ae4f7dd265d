import { MINUTES_A_DAY } from '../schedule/parts.ts';
import { CELLS, cellOf, startOf } from './cells.ts';
import type { Gap } from './guessers.ts';

/** A shorter spell of long gaps may be just a night. */
const SHORTEST_SPELL = { gaps: 4, minutes: MINUTES_A_DAY };
const LEAST_GROWTH = Math.log(3);
/** In standard errors. It is high, as every place in the record is tried. */
const LEAST_EVIDENCE = 4;
const SIZES = Float64Array.from({ length: CELLS }, (_, cell) => Math.log((startOf(cell) + startOf(cell + 1)) / 2));

/** The logarithm of its length, so that one night does not outweigh a day of short gaps. */
const sizeOf = ({ length }: Gap): number => SIZES[cellOf(length)] ?? 0;

/**
 * The gaps (newest first) since traffic thinned out, or all if it has not.
 * Votes fade by the gap, so without this a few long gaps would take days to outvote many short ones.
 */
export function sinceThinning(gaps: readonly Gap[]): readonly Gap[] {
  let total = 0;
  let squares = 0;
  for (const gap of gaps) {
    total += sizeOf(gap);
    squares += sizeOf(gap) * sizeOf(gap);
  }
  const spread = squares - (total * total) / gaps.length;
  let best = { count: gaps.length, evidence: LEAST_EVIDENCE ** 2 };
  let recent = 0;
  let minutes = 0;
  for (let count = 1; count <= gaps.length - SHORTEST_SPELL.gaps; count++) {
    const gap = gaps[count - 1] as Gap;
    recent += sizeOf(gap);
    minutes += gap.length;
    const older = gaps.length - count;
    const growth = recent / count - (total - recent) / older;
    if (count < SHORTEST_SPELL.gaps || minutes < SHORTEST_SPELL.minutes || growth < LEAST_GROWTH) continue;
    // The square of Student's t, for the sizes on either side.
    const explained = (growth ** 2 * count * older) / gaps.length;
    const evidence = (explained * (gaps.length - 2)) / Math.max(spread - explained, Number.EPSILON);
    if (evidence > best.evidence) best = { count, evidence };
  }
  return best.count < gaps.length ? gaps.slice(0, best.count) : gaps;
}
