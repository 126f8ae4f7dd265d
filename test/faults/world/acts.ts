import { keyOf, kindOf } from '../../../src/core/model/objects.ts';
import { renewSession } from '../checks/sessions.ts';
import type { App } from '../generate/apps.ts';
import { manifestsOf, releasedDeployment } from '../generate/manifests.ts';
import type { Act } from '../generate/script.ts';
import { isLive } from './api.ts';
import type { Lull } from './lull.ts';
import type { World } from './world.ts';

const PROGRESS_DEADLINE_MS = 600_000;
const MONITOR_EVERY_MS = 1700;
const MONITOR_PATIENCE_MS = 1000;
/** Longer than a run. */
const TAB_OPEN_MS = 3_600_000;

type ToLull = Exclude<Extract<Act, { slot: number }>, { app: App }>;
type ToApp = Exclude<Act, ToLull>;

/** Does what one line of a script says. */
export function perform(world: World, act: Act): void {
  world.story.tell?.(
    `>> ${JSON.stringify(act.do === 'apply' ? act : { ...act, app: 'app' in act ? act.app.name : undefined })}`,
  );
  world.story.count(`act: ${act.do}`);
  if ('app' in act) actOnApp(world, act);
  else {
    const lull = world.slots[act.slot];
    if (lull?.serving) actOnLull(world, lull, act);
  }
}

/** Ends every fault, and brings back every Lull that is down. */
export function calm(world: World): void {
  const { script, cluster, calls, api } = world;
  world.story.tell?.('>> the faults stop');
  for (const lull of world.lulls.filter(({ alive }) => alive)) {
    lull.platform.cache.heal();
    lull.platform.writes.trouble = undefined;
    lull.platform.writes.fuse = undefined;
    lull.isolatedUntil = 0;
    if (!lull.membership.inTouch) lull.membership.join();
    if (lull.wallError !== 0) jumpClock(world, lull, -lull.wallError);
  }
  for (const app of script.apps) {
    Object.assign(world.queueOf(app.name), {
      value: app.form === 'scaled-job' ? 0 : script.calmQueue,
      trouble: undefined,
    });
    for (const key of startKeysOf(app)) cluster.setStartFault(key, undefined);
    if (app.form === 'scaled-job') while (cluster.crash(ownKeyOf(app)));
    for (const key of world.intent.targetsOf(app)) {
      // As a liveness probe would.
      for (const { id, state } of api.replicas(key))
        if (state === 'starting' || calls.hung.has(id)) cluster.crash(key, id);
    }
  }
}

const gatewayAt = ({ slots }: World, slot: number) => [slots[slot], ...slots].find((each) => each?.serving);
const ownKeyOf = (app: App): string => manifestsOf(app).map(keyOf)[0] ?? '';

/** Also those of the revisions that it may yet have. */
function startKeysOf(app: App): string[] {
  if (app.form === 'scaled-job') return [ownKeyOf(app)];
  const names = app.form === 'knative' ? [1, 2, 3, 4].map((n) => `${app.name}-0000${n}-deployment`) : [app.name];
  return names.map((name) => `apps/Deployment/default/${name}`);
}

function actOnApp(world: World, act: ToApp): void {
  const { cluster, clock, random, intent, api } = world;
  const { app } = act;
  switch (act.do) {
    case 'apply':
      intent.applied(app);
      for (const manifest of manifestsOf(app).reverse()) cluster.apply(manifest);
      break;
    case 'delete':
    case 'release': {
      intent.withdrawn(app);
      const all = manifestsOf(app);
      if (act.do === 'release' && all[0]?.kind === 'Deployment') cluster.apply(releasedDeployment(app));
      else
        for (const each of act.do === 'delete' ? all : all.slice(0, 1))
          cluster.delete({ kind: kindOf(each), name: app.name });
      break;
    }
    case 'scale':
      intent.scaled(app, act.count);
      intent.scaledAt.set(app.name, world.clock.now());
      for (const key of intent.targetsOf(app).slice(0, 1)) cluster.scale(key, act.count);
      break;
    case 'request': {
      const lull = gatewayAt(world, act.slot);
      if (lull) world.calls.send(lull, app, act.takesMs, act.patienceMs);
      break;
    }
    case 'monitor': {
      const lull = gatewayAt(world, act.slot);
      if (lull) world.calls.send(lull, app, 30, MONITOR_PATIENCE_MS, { monitor: true });
      clock.after(MONITOR_EVERY_MS, () => actOnApp(world, act));
      break;
    }
    case 'open tab': {
      const lull = gatewayAt(world, act.slot);
      if (lull) world.calls.send(lull, app, Infinity, TAB_OPEN_MS, { speaksAfterMs: act.speaksAfterMs });
      break;
    }
    case 'renew session':
    case 'restart': {
      const key = ownKeyOf(app);
      const lull = world.slots.find((each) => each.serving && each.controller.leading && intent.appOf(key, each));
      if (!lull?.controller.report(key)?.found) break;
      if (act.do === 'restart') lull.controller.restart(key);
      else renewSession(world, lull, key, act.forMs);
      break;
    }
    case 'fill queue':
      world.queueOf(app.name).value = act.value;
      break;
    case 'break source':
      world.queueOf(app.name).trouble = { fault: act.fault, until: clock.now() + act.forMs };
      break;
    case 'break starts':
      for (const key of startKeysOf(app)) {
        cluster.setStartFault(key, act.fault);
        clock.after(act.forMs, () => cluster.setStartFault(key, undefined));
      }
      break;
    default: {
      const live = intent.targetsOf(app).flatMap((key) =>
        api
          .replicas(key)
          .filter(isLive)
          .map(({ id }) => ({ key, id })),
      );
      if (live.length === 0) break;
      const { key, id } = random.pick(live);
      if (act.do === 'crash replica') cluster.crash(key, id);
      else world.calls.hung.add(id);
    }
  }
}

function actOnLull(world: World, lull: Lull, act: ToLull): void {
  const { clock } = world;
  const now = clock.now();
  switch (act.do) {
    case 'kill': {
      const blow = (): void => {
        lull.kill(act.noticed);
        clock.after(act.downMs, () => world.slots[act.slot] === lull && world.startLull(act.slot));
      };
      if (act.afterWrites === 0) blow();
      else lull.platform.writes.fuse = { writes: act.afterWrites, blow };
      break;
    }
    case 'replace':
      // A platform that waits for drains has one Lull at a time.
      if (world.script.retires) lull.kill(true);
      else lull.leave();
      world.startLull(act.slot);
      break;
    case 'break writes':
      lull.platform.writes.trouble = { fault: act.fault, until: now + act.forMs };
      break;
    case 'break watch':
      lull.platform.cache.trouble(act.fault, act.only, act.forMs);
      break;
    case 'lose lease':
      lull.membership.loseTouch(act.overstays, act.forMs);
      lull.outages.push({ from: now, to: now + act.forMs });
      break;
    case 'jump clock':
      jumpClock(world, lull, act.byMs);
      break;
    default:
      lull.network.cutOff(act.forMs);
      lull.outages.push({ from: now, to: now + act.forMs });
      if (act.do === 'cut off') break;
      lull.isolatedUntil = now + act.forMs;
      lull.membership.loseTouch(false, act.forMs);
      lull.platform.cache.trouble('dropping', undefined, act.forMs);
  }
}

function jumpClock({ clock, intent }: World, lull: Lull, byMs: number): void {
  lull.wallError += byMs;
  lull.wallJumpedAt = clock.now();
  intent.mayHaveExpired ||= lull.wallError > PROGRESS_DEADLINE_MS;
}
