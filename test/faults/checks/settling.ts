import { type App, isUnsized, QUEUE_TARGET } from '../generate/apps.ts';
import type { World } from '../world/world.ts';
import { boundsOf, isWithin, revisionOf } from './intent.ts';

/** Longer than any idle period, Lease or rate limit in a run, and than the wait between looks at the wall clock. */
const SILENCE_MS = 16_000;
/** The longest window in the generated manifests is the HPA's five minutes. */
const SETTLE_WITHIN_MS = 400_000;
const LOOK_EVERY_MS = 4000;
const WAKE_WITHIN_MS = 15_000;

/** Once the faults have stopped, every count comes to what its manifest says, and then nothing is written. */
export async function checkSettling(world: World): Promise<void> {
  const { clock, story } = world;
  const deadline = clock.now() + SETTLE_WITHIN_MS;
  world.wrote('nothing since the faults stopped');
  while (!story.violation) {
    await clock.advance(Math.max(LOOK_EVERY_MS, world.lastWrite.at + SILENCE_MS - clock.now()));
    const silent = clock.now() - world.lastWrite.at >= SILENCE_MS;
    const overdue = clock.now() > deadline;
    if (!silent && overdue) story.breach('silent', `Lull still writes: ${world.lastWrite.what}`);
    if (!silent) continue;
    const unsettled = whatIsUnsettled(world);
    if (!unsettled) return;
    if (overdue) story.breach('settles', unsettled);
  }
}

/** And then a request at any gateway is answered, or refused because the app is off. */
export async function checkWaking(world: World): Promise<void> {
  const { clock, story, intent, calls, random } = world;
  // An open tab keeps its place under a limit.
  for (const call of calls.all) if (!call.outcome) call.leave?.();
  const apps = [...intent.present.values()].filter(({ routed }) => routed);
  const sent = apps.map((app) => calls.send(random.pick(world.slots), app, 10, WAKE_WITHIN_MS));
  while (sent.some(({ outcome }) => !outcome)) await clock.advance(250);
  for (const { name, app, outcome = '' } of sent) {
    story.count('checked: wakes');
    let expected = ['answered'];
    if (app.form === 'knative' && intent.mayHaveExpired && !routesLatest(world, app)) continue;
    if (isOff(world, app)) expected = ['paused', 'schedule'];
    else if (waitsInVain(world, app)) continue;
    if (!expected.includes(outcome)) story.breach('wakes', `${name} for ${app.name} ended as ${outcome}`);
  }
}

function isOff({ clock }: World, app: App): boolean {
  return boundsOf(app, clock.wall()).max === 0;
}

/** What it needs is off, or is no longer Lull's to wake. */
function waitsInVain(world: World, { needs }: App): boolean {
  const needed = world.intent.present.get(needs ?? '');
  return needs !== undefined && (!needed || isOff(world, needed));
}

function whatIsUnsettled(world: World): string | undefined {
  const { intent, cluster, api, calls, lulls } = world;
  if (world.leases.members.length !== world.slots.length) return 'a Lull that has gone is still a member';
  const open = calls.all.find(({ outcome, monitor, spokeAt }) => !outcome && !monitor && spokeAt === undefined);
  if (open) return `${open.name} has not ended`;
  for (const app of intent.present.values()) {
    if (app.form === 'scaled-job' && cluster.desired(`keda.sh/ScaledJob/default/${app.name}`) > 0)
      return 'Jobs still run';
    if (app.form === 'knative' && !routesLatest(world, app) && !intent.mayHaveExpired)
      return `the latest revision of ${app.name} has no traffic`;
    for (const key of intent.targetsOf(app)) {
      const [least, most] = steadyRange(world, key);
      const count = cluster.desired(key);
      if (count < least || count > most) return `${key} has ${count} replicas, and should have ${least} to ${most}`;
      if (api.replicas(key).length !== count) return `${key} has replicas that should have stopped`;
      const counting = lulls.find(({ alive, peers }) => alive && peers.load(key).inFlight !== 0);
      if (counting) return `${counting.id} still counts requests for ${key}`;
    }
  }
  return undefined;
}

function routesLatest({ intent }: World, app: App): boolean {
  const editions = intent.routedRevisions(app.name).map((name) => intent.appOf(`/${name}-deployment`)?.edition);
  return editions.includes(app.edition);
}

function steadyRange(world: World, key: string): [number, number] {
  const { intent, clock, script, cluster } = world;
  const app = intent.appOf(key);
  const revision = revisionOf(key);
  if (!app || (revision && !intent.routedRevisions(app.name).includes(revision))) return [0, 0];
  const { floor, max, rest } = boundsOf(app, clock.wall());
  const byQueue = app.form === 'scaled-object' ? script.calmQueue / QUEUE_TARGET : 0;
  const asked = Math.max(byQueue, app.cron && isWithin(app.cron.hour, clock.wall()) ? app.cron.count : 0);
  const wanted = asked > 0 ? Math.min(Math.max(asked, floor), max) : rest;
  const isNeeded = [...intent.present.values()].some(
    (other) => other.needs === app.name && boundsOf(other, clock.wall()).rest > 0,
  );
  const unsized = isUnsized(app);
  // As under Osiris, a workload that someone has made larger than its waking size does not sleep.
  if (app.form === 'osiris' && cluster.desired(key) > 1) return [2, max];
  if (waitsInVain(world, app) && wanted > 0) return [0, max];
  if (unsized && (wanted > 0 || isNeeded)) return [floor, max];
  if (isNeeded) return [floor, floor];
  return [wanted, app.retained ? Math.max(wanted, 1) : wanted];
}
