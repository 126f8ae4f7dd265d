import { specReplicas } from '../../../src/platforms/local/object-forms.ts';
import { type App, isUnsized, QUEUE_TARGET } from '../generate/apps.ts';
import type { Call } from '../world/calls.ts';
import type { Lull } from '../world/lull.ts';
import type { World } from '../world/world.ts';
import { boundsOf, isWithin, revisionOf } from './intent.ts';
import { describe, type Scale } from './scale.ts';
import { mayHaveSession } from './sessions.ts';

/** A gateway reports each second, and a second is counted only once it has closed. */
const REPORTING_MS = 2500;
/** The longest that requests are averaged over, and that a rate limit or a failing write holds a raise back. */
const LOOK_BACK_MS = 60_000;
/** How long a jump of the wall clock may go unseen. */
const JUMP_SEEN_MS = 15_000;

/** No count rises above what the manifest, the queue and the requests call for. */
export function checkCause(world: World, scale: Scale, app: App): void {
  const { story, intent } = world;
  const { lull, key, from, to, at } = scale;
  story.count('checked: cause');
  const replacedAt = intent.replacedAt.get(key);
  if (replacedAt !== undefined) {
    if (to === 1 && requestsSince(world, lull, key, at) > 0) return;
    const excuse = lull.platform.cache.knownUntil <= replacedAt ? 'it had yet to hear of the new route' : undefined;
    story.breach('cause', `${describe(scale)}, though no route leads to it`, excuse);
    return;
  }
  const most = calledFor(world, lull, key, app, from);
  if (to > most) story.breach('cause', `${describe(scale)}, though nothing calls for more than ${most}`);
}

function calledFor(world: World, lull: Lull, key: string, app: App, from: number): number {
  const { intent, clock } = world;
  const wall = lull.clock.wall();
  const { floor, rest } = boundsOf(app, wall);
  const told = lull.sources.toldOf(app.name);
  const lately = clock.now() - (app.retained ? Infinity : app.idleMs);
  const byCron = app.cron && isWithin(app.cron.hour, wall) ? app.cron.count : 0;
  const cronWasOpen =
    app.cron && (isWithin(app.cron.hour, wall - app.idleMs) || lull.wallJumpedAt >= lately - JUMP_SEEN_MS);
  const fellBack = app.fallback !== undefined && (told.failures > 0 || told.failedAt >= lately);
  const isWanted =
    from > rest ||
    rest >= floor ||
    byCron > 0 ||
    (cronWasOpen && (app.cron?.count ?? 0) > 0) ||
    fellBack ||
    (told.value ?? 0) > 0 ||
    told.workAt >= lately ||
    (from > 0 && mayHaveStoredWork(world, lull, app)) ||
    // A raise by hand counts as activity.
    (from > 0 && (intent.scaledAt.get(app.name) ?? -Infinity) > lately) ||
    requestsSince(world, lull, key, lately, isUse) > 0 ||
    mayHaveSession(world, app, clock.now()) ||
    isNeeded(world, lull, app) ||
    isUnseen(lull, app) ||
    (revisionOf(key) !== undefined && !world.intent.hasServed(key, lull));
  if (!isWanted) return rest;
  const byRequests = app.target && Math.ceil(requestsSince(world, lull, key, clock.now() - LOOK_BACK_MS) / app.target);
  const unsized = isUnsized(app);
  return Math.max(
    ...[floor, byCron, byRequests ?? 0, Math.ceil(told.most / QUEUE_TARGET)],
    ...[fellBack ? (app.fallback ?? 0) : 0, unsized ? (intent.largest.get(app.name) ?? 1) : 0],
  );
}

/** A new leader reads the time of last activity only to the minute, so it takes a running workload to be in use. */
function mayHaveStoredWork({ lulls, clock }: World, lull: Lull, app: App): boolean {
  const isNew = clock.now() - (lull.membership.leadingSince ?? -Infinity) <= app.idleMs;
  return isNew && lulls.some((other) => other !== lull && other.sources.toldOf(app.name).workAt > -Infinity);
}

/** A workload whose traffic Lull has no way to see is kept awake. */
function isUnseen({ platform }: Lull, { form, routed, name }: App): boolean {
  return routed && form === 'scaled-object' && !platform.cache.value(`Service/default/${name}`);
}

function isNeeded(world: World, lull: Lull, { name }: App): boolean {
  return world.script.apps.some((other) => {
    const key = `apps/Deployment/default/${other.name}`;
    const dependent = world.intent.appOf(key, lull);
    if (dependent?.needs !== name) return false;
    const count = Math.max(world.cluster.desired(key), specReplicas(lull.platform.cache.value(key)) ?? 0);
    return count > 0 || calledFor(world, lull, key, dependent, 0) > 0;
  });
}

const isUse = ({ monitor }: Call): boolean => !monitor;

/** How many requests `lull` may believe to have been open at or after this time. */
function requestsSince({ calls }: World, lull: Lull, key: string, since: number, counts = (_: Call) => true): number {
  const open = calls.all.filter((call) => call.workload === key && counts(call) && believedEnd(call, lull) >= since);
  // One that has moved to another gateway may be in the last report of both.
  return open.reduce((sum, { gateways }) => sum + gateways.size, 0);
}

/** A request's end is known only once its gateway's report has come through, or the gateway is counted dead. */
function believedEnd({ endedAt, gateways }: Call, lull: Lull): number {
  let end = endedAt + REPORTING_MS;
  const outages = [lull, ...gateways].flatMap((each) => each.outages).sort((a, b) => a.from - b.from);
  for (const { from, to } of outages) if (from <= end) end = Math.max(end, to + REPORTING_MS);
  return end;
}
