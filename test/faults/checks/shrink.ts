import { type App, isUnsized, QUEUE_TARGET } from '../generate/apps.ts';
import type { Lull } from '../world/lull.ts';
import type { World } from '../world/world.ts';
import { boundsOf } from './intent.ts';
import { describe, type Scale } from './scale.ts';
import { checkSession } from './sessions.ts';

/** The leader gives up on a silent gateway after 4 s, and looks once a second. */
const SILENCE_NOTICED_MS = 5100;

/** Nothing shrinks for lack of load on stale or failed input, or before its idle period has passed. */
export function checkShrink(world: World, scale: Scale, app: App): void {
  const { story, intent } = world;
  const { lull, key, to } = scale;
  const { max, rest } = boundsOf(app, lull.clock.wall());
  if (lull.membership.leadingSince === undefined) story.breach('blind-shrink', `${describe(scale)} without leading`);
  const byBound =
    to >= Math.min(max, boundsOf(app, scale.chosen?.wall ?? lull.clock.wall()).max) || (isUnsized(app) && to > 0);
  const byFallback =
    app.fallback !== undefined && lull.sources.toldOf(app.name).failures > 2 && to >= Math.min(app.fallback, max);
  const byRoute = intent.mayBeUnrouted(key, lull);
  if (byBound || byFallback || byRoute) return;

  story.count('checked: blind-shrink');
  const doubt = doubtOf(world, scale, app);
  if (doubt) story.breach('blind-shrink', `${describe(scale)} while ${doubt}`);
  if (to > rest || to > 0) return;
  checkSession(world, scale);
  story.count('checked: early-sleep');
  const recent = world.calls.all.find(
    ({ targetUid, outcome, endedAt, monitor }) =>
      !monitor && targetUid === scale.uid && outcome === 'answered' && endedAt > scale.at - app.idleMs + 50,
  );
  if (!recent) return;
  const unknown = [...recent.gateways].some((gateway) => !isCounted(lull, gateway));
  const startsWithoutIdlePeriod = ['scaled-object', 'http-add-on'].includes(app.form) || app.sessions;
  const madeAnew = startsWithoutIdlePeriod && intent.withdrawnSince(recent.app);
  const excuse = unknown
    ? 'its gateway was dead, or counted as dead'
    : madeAnew
      ? 'what asks for its scaling had been deleted and made anew'
      : undefined;
  story.breach('early-sleep', `${describe(scale)} ${scale.at - recent.endedAt} ms after ${recent.name}`, excuse);
}

function isCounted(by: Lull, gateway: Lull): boolean {
  return by.membership.members().some(({ id }) => id === gateway.id);
}

function doubtOf({ lulls }: World, { lull, at, to }: Scale, app: App): string | undefined {
  if (lull.platform.staleness()) return 'its cache was stale';
  if (at - (lull.membership.leadingSince ?? at) < app.idleMs) return 'it had only just begun to lead';
  if (app.form === 'scaled-object') {
    const { value } = lull.sources.toldOf(app.name);
    if (value === undefined) return 'its trigger was failing, or had not been read';
    // One replica fewer is within the tolerance of 10%.
    if (to < Math.min(Math.ceil(value / QUEUE_TARGET / 1.1), app.max)) return `its queue held ${value}`;
  }
  const isSilent = (other: Lull): boolean =>
    other !== lull &&
    isCounted(lull, other) &&
    at - Math.min(other.network.silentSince, lull.network.silentSince) > SILENCE_NOTICED_MS;
  const silent = lulls.find(isSilent);
  return silent && `it had not heard from ${silent.id}`;
}
