// One installation on three nodes goes through one event after another, each under steady load.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFailed, onTestFinished } from 'vitest';
import { PODS } from '../../src/platforms/kubernetes/client/resources.ts';
import { now } from '../chaos/records.ts';
import { kubectl, until } from '../cluster/cluster.ts';
import { blameNode, wasInFlightAcross } from './blame.ts';
import { steadyLoad, UNHARMED, UNHARMED_WITHIN_LIMITS } from './load.ts';
import { addressesOf, cutOff, killNode, NODES, nodeIs, restoreNode } from './machines.ts';
import { SLOWLY, type Stage, setStage, workloadOf } from './stage.ts';

/** Longer than a Lease, a new leader's caution and an idle period together. */
const PARTITION_MS = 45_000;
const ONE_POST = [{ method: 'POST', workMs: 0 }];

const undo = [];
let stage: Stage;
let pods = [];

beforeAll(async () => {
  stage = await setStage((step) => undo.unshift(step));
});

afterAll(async () => {
  for (const step of undo) await step();
});

beforeEach(async () => {
  onTestFailed(() => console.error(`The requests and Lull's logs are in ${stage.folder}`));
  pods = await stage.recovered();
});

const nodesOf = (all) => [...new Set(all.map(({ spec }) => spec.nodeName))].sort();
const outcomeOf = async (path) => (await stage.callers.converse(path, ONE_POST))[0].outcome;

describe('IPv6', () => {
  it('wakes a sleeper by an IPv6 Service, though the app takes no IPv4', async () => {
    const { name, addresses } = await stage.add('six', { 'lull.dev/wake-timeout': '40s' }, ({ container, service }) => {
      container.env.push({ name: 'ONLY_IPV6', value: 'true' });
      service.spec.ipFamilies = ['IPv6'];
    });
    await stage.asleep([name]);
    expect(addresses).toEqual([expect.stringMatching(/^fd/)]);
    expect(await outcomeOf({ name, address: addresses[0] })).toBe('answered');
  });

  it('wakes a sleeper by either address of a dual-stack Service', async () => {
    const { name, addresses } = await stage.add('both', {}, ({ service }) => {
      service.spec.ipFamilyPolicy = 'RequireDualStack';
    });
    expect(addresses).toHaveLength(2);
    for (const address of addresses) {
      await stage.asleep([name]);
      expect(await outcomeOf({ name, address })).toBe('answered');
    }
  });
});

describe('the leader is cut off', () => {
  // A Lull's watches can take a minute to recover from a cut of the API server, so the cut of peers alone comes first.
  const cases = [
    { from: 'its peers', apiServer: false, peers: true },
    { from: 'the API server', apiServer: true, peers: false },
    { from: 'both', apiServer: true, peers: true },
  ];

  it.each(cases)('from $from', async ({ from, apiServer, peers }) => {
    const leader = await stage.lull.leader();
    const others = pods.filter(({ metadata }) => metadata.uid !== leader.metadata.uid);
    const at = (pod, { name, host }) => ({ name, host, address: addressesOf(pod)[0], port: 8080 });
    const suffix = from.split(' ').at(-1);
    // As behind a proxy that keeps its connections, all of a workload's traffic comes to one side of the cut.
    const [inside, outside] = [await stage.add(`inside-${suffix}`), await stage.add(`outside-${suffix}`)];
    const [first, second] = [await stage.add(`first-${suffix}`), await stage.add(`second-${suffix}`)];
    const load = await steadyLoad(stage, `Cut off from ${from}`, [
      ...stage.paths,
      at(leader, inside),
      at(others[0], outside),
    ]);

    const cutFrom = now();
    const heal = cutOff(leader, { apiServer, peers: peers ? others : [] });
    const cutAt = now();
    onTestFinished(heal);
    await sleep(PARTITION_MS);
    const stillLeads = (await stage.lull.leader()).metadata.uid === leader.metadata.uid;
    const wakes = [outcomeOf(at(others[0], first)), outcomeOf(at(leader, second))];
    // A gateway that reaches nobody cannot wake anything. It holds the request.
    const possible = apiServer && peers ? wakes.slice(0, 1) : wakes;
    const woken = await Promise.race([Promise.all(possible), sleep(40_000, 'not during the partition')]);
    heal();
    await stage.recovered();

    expect.soft(stillLeads).toBe(!apiServer);
    expect.soft(woken).toEqual(possible.map(() => 'answered'));
    const { lost, ...rest } = await load.stop();
    // Only a gateway that reaches nobody is given up for dead. Any other cut is outlasted.
    if (apiServer && peers) {
      const isRelayed = ({ workload }) => stage.workloads.some(({ name, limit }) => name === workload && limit);
      const unexplained = lost.filter((call) => !(isRelayed(call) && wasInFlightAcross(call, cutFrom, cutAt)));
      for (const { method, sentAt, endedAt } of lost)
        process.stdout.write(`  ${method} sent after ${sentAt - cutAt} ms, and ended after ${endedAt - cutAt} ms\n`);
      expect({ ...rest, lost: unexplained }).toMatchObject(UNHARMED);
    } else expect({ ...rest, lost }).toMatchObject(peers ? UNHARMED_WITHIN_LIMITS : UNHARMED);
    await stage.asleep([inside.name, outside.name]);
  });
});

it('a gateway that falls silent leaves every Service, and comes back', async () => {
  const leader = await stage.lull.leader();
  const silent = pods.find(({ metadata }) => metadata.uid !== leader.metadata.uid);
  const others = pods.filter((pod) => pod !== silent);
  const heal = cutOff(silent, { apiServer: true, peers: others });
  const cutAt = now();
  onTestFinished(heal);
  await until(() => stage.leadsTo(others), {
    what: 'every Service to lead to the others',
    everyMs: 250,
    slowestMs: 250,
  });
  const leftAt = now();
  heal();
  await stage.recovered();
  process.stdout.write(`A silent gateway left after ${leftAt - cutAt} ms, and was back ${now() - leftAt} ms later.\n`);
});

describe("all of Lull's pods are deleted at once", () => {
  const deleteAll = () => stage.lull.space.kubectl(['delete', 'pods', '--all', '--wait=false']);

  it('and no request is lost', async () => {
    const load = await steadyLoad(stage, 'Delete all');
    await deleteAll();
    await stage.recovered(pods);
    expect(await load.stop()).toMatchObject(UNHARMED_WITHIN_LIMITS);
  });

  it('and none is lost though the new pods cannot start for 40 s', async () => {
    const sleeper = await stage.add('late');
    const load = await steadyLoad(stage, 'Delete all, with slow successors');
    const reopen = () => kubectl(['uncordon', ...NODES]);
    onTestFinished(async () => void (await reopen()));
    await kubectl(['cordon', ...NODES]);
    await deleteAll();
    await sleep(35_000);
    const wake = outcomeOf({ name: sleeper.name, address: sleeper.addresses[0] });
    await sleep(5000);
    await reopen();
    await Promise.all([stage.recovered(pods), wake]);
    expect(await load.stop()).toMatchObject(UNHARMED_WITHIN_LIMITS);
  });
});

describe('a node', () => {
  // An earlier event may have left only one node to choose from, and Kubernetes never moves a pod.
  beforeEach(async () => {
    if (nodesOf(pods).length < NODES.length) {
      await stage.lull.space.kubectl(['rollout', 'restart', 'deployment/lull']);
      pods = await stage.recovered(pods);
    }
    expect(nodesOf(pods)).toEqual(NODES);
  }, 300_000);

  /** The leader's node, once it also has the only replica of some workload under load. */
  async function busiestNode() {
    const { nodeName: node } = (await stage.lull.leader()).spec;
    const apps = async () =>
      (await stage.space.list(PODS)).filter((pod) => stage.paths.some(({ name }) => name === workloadOf(pod)));
    onTestFinished(() => restoreNode(node));
    const local = (await apps()).filter(({ spec }) => spec.nodeName === node);
    expect(local.length, `apps on ${node}`).toBeGreaterThan(0);
    return { node, apps: local, gateways: pods.filter(({ spec }) => spec.nodeName === node) };
  }

  it('is lost, and costs only its own connections', async () => {
    const load = await steadyLoad(stage, 'Lose a node');
    const { node, apps, gateways } = await busiestNode();
    const at = now();
    await killNode(node);
    const deadAt = now();
    await nodeIs(node, 'Unknown');
    const unreadyAt = now();
    // With no help, Kubernetes would replace its pods after five minutes.
    await kubectl(['taint', 'node', node, 'node.kubernetes.io/out-of-service=nodeshutdown:NoExecute']);
    await stage.recovered(gateways);
    const isReplaced = async () => (await stage.space.list(PODS)).every(({ spec }) => spec.nodeName !== node);
    await until(isReplaced, { ...SLOWLY, what: "the node's pods to be replaced" });

    const loss = { at, deadAt, unreadyAt, gateways: gateways.flatMap(addressesOf), apps: apps.map(workloadOf) };
    const { lost, ...rest } = await load.stop(({ connection }) => loss.gateways.includes(connection.gateway));
    const { unexplained, summary } = blameNode(lost, loss, stage.workloads);
    process.stdout.write(`${summary}\n`);
    expect({ ...rest, lost: unexplained }).toMatchObject(UNHARMED);
    expect(lost.length, 'a fault that loses nothing has met no traffic').toBeGreaterThan(0);
    await stage.asleep(stage.paths.map(({ name }) => name));
  });

  it('is drained, and no request is lost', async () => {
    const load = await steadyLoad(stage, 'Drain a node');
    const { node, gateways } = await busiestNode();
    await kubectl(['drain', node, '--timeout=110s']);
    await stage.recovered(gateways);
    expect(await load.stop()).toMatchObject(UNHARMED_WITHIN_LIMITS);
  });
});
