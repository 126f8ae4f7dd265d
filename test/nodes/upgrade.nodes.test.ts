// `helm upgrade` from an earlier release, under load, with what that release has stored.
import { expect, it, onTestFailed, onTestFinished } from 'vitest';
import { CONFIG_MAPS, DEPLOYMENTS, SECRETS, SLICES } from '../../src/platforms/kubernetes/client/resources.ts';
import { until } from '../cluster/cluster.ts';
import { thisBuild } from '../cluster/install.ts';
import { EARLIER } from './earlier-release.mjs';
import { pressLimit, steadyLoad, UNHARMED } from './load.ts';
import { SLOWLY, setStage } from './stage.ts';

it.each(EARLIER)('upgrades from $commit, and loses no request and nothing stored', async (earlier) => {
  const stage = await setStage((step) => onTestFinished(async () => void (await step())), earlier);
  onTestFailed(() => console.error(`The requests and Lull's logs are in ${stage.folder}`));
  const { space, lull } = stage;
  const old = await stage.recovered();
  const countOf = async (name) => (await space.get(DEPLOYMENTS, name)).spec.replicas;

  // Once it sleeps, only the stored state says how many replicas this one had.
  const sleeper = await stage.add('sleeper', {}, ({ deployment }) => {
    deployment.spec.replicas = 2;
  });
  await stage.asleep([sleeper.name]);
  const tight = await stage.add('tight', { 'lull.dev/limit': '1', 'lull.dev/max': '1' });
  const load = await steadyLoad(stage, `Upgrade from ${earlier.commit}`);
  const pressure = await pressLimit(stage, { name: tight.name, address: tight.addresses[0] });
  const kept = async () => ({
    peerKey: (await lull.space.get(SECRETS, 'lull-peer-key')).data,
    // Knative's revisions are among these.
    deployments: (await space.list(DEPLOYMENTS)).map(({ metadata }) => metadata.uid),
    ports: (await space.list(SLICES, 'lull.dev/installation')).map(({ metadata, ports }) => [
      metadata.uid,
      ports[0].port,
    ]),
    sleeperWrites: (await space.get(DEPLOYMENTS, sleeper.name)).metadata.generation,
  });
  const before = await kept();
  const stored = await lull.space.list(CONFIG_MAPS, 'lull.dev/store=memory');
  expect(stored.flatMap(({ data = {} }) => Object.keys(data))).not.toEqual([]);

  await lull.upgrade({}, thisBuild());
  const fresh = await stage.recovered(old);
  expect(fresh[0].spec.containers[0].image).not.toBe(old[0].spec.containers[0].image);
  const most = await pressure.stop();
  process.stdout.write(`  A replica with a limit of 1 had up to ${most} at once.\n`);
  const { overLimit, ...rest } = await load.stop();
  expect(rest).toMatchObject(UNHARMED);
  if (earlier.keepsLimit) expect({ most, overLimit }).toEqual({ most: 1, overLimit: [] });
  // This release enters more Services than the earlier one, so there may be more slices.
  expect(await kept()).toEqual({ ...before, ports: expect.arrayContaining(before.ports) });

  await stage.asleep(stage.paths.map(({ name }) => name));
  await space.kubectl([
    'annotate',
    'deployment',
    sleeper.name,
    'lull.dev/enabled-',
    'lull.dev/idle-',
    'lull.dev/hosts-',
  ]);
  await until(async () => (await countOf(sleeper.name)) > 0, { ...SLOWLY, what: 'the sleeper to be released' });
  expect(await countOf(sleeper.name)).toBe(2);
});
