import { describe, expect, it } from 'vitest';
import { missingFeatureFlags } from '../../src/migrate/grants.ts';
import { adoptKnativeStep } from '../../src/migrate/knative/adopt.ts';
import { API, condition, config, ksvc, start, template, translate } from './rig.ts';

const POD = 'kubernetes.podspec-';
const told = (options, flags = {}, platform = 'kubernetes') =>
  translate([ksvc(options), config('features', flags)], platform).diagnostics.map(
    ({ severity, message, fix }) => `${severity}: ${message}. ${fix}`,
  );
const volume = (source, mount = {}) => ({
  spec: { volumes: [{ name: 'data', ...source }] },
  container: { volumeMounts: [{ name: 'data', mountPath: '/data', ...mount }] },
});
const secured = (securityContext) => ({ container: { securityContext } });
const withSidecar = (more = {}) => ({
  spec: {
    containers: [
      { image: 'app', ports: [{ containerPort: 80 }] },
      { image: 'sidecar', ...more },
    ],
  },
});
const HOST_PATH = volume({ hostPath: { path: '/' } });
const CLAIM = { [`${POD}persistent-volume-claim`]: 'enabled' };

describe('a gated field', () => {
  it.each([
    ['affinity', { nodeAffinity: {} }],
    ['topologySpreadConstraints', [{ maxSkew: 1 }]],
    ['hostAliases', [{ ip: '192.0.2.1' }]],
    ['nodeSelector', { gpu: 'yes' }],
    ['runtimeClassName', 'gvisor'],
    ['tolerations', [{ operator: 'Exists' }]],
    ['securityContext', { runAsUser: 0 }],
    ['shareProcessNamespace', true],
    ['priorityClassName', 'system-node-critical'],
    ['schedulerName', 'other'],
    ['dnsPolicy', 'None'],
    ['dnsConfig', { searches: ['a'] }],
    ['hostIPC', true],
    ['hostPID', true],
    ['hostNetwork', true],
  ])('%s needs its flag enabled or allowed', (field, value) => {
    const [options, flag] = [{ spec: { [field]: value } }, POD + field.toLowerCase()];
    for (const flags of [{}, { [flag]: 'Disabled' }]) {
      expect(told(options, flags)).toEqual([
        expect.stringMatching(`^error: ${field} is not allowed.*${flag}: enabled`),
      ]);
    }
    for (const state of ['Enabled', 'allowed']) expect(told(options, { [flag]: state })).toEqual([]);
  });

  it.each([
    [`${POD}volumes-hostpath`, HOST_PATH, {}],
    [`${POD}volumes-csi`, volume({ csi: { driver: 'a' } }), {}],
    [`${POD}volumes-ephemeral`, volume({ ephemeral: {} }), {}],
    [`${POD}volumes-image`, volume({ image: { reference: 'a' } }), {}],
    [`${POD}persistent-volume-claim`, volume({ persistentVolumeClaim: { claimName: 'c', readOnly: true } }), {}],
    [`${POD}persistent-volume-write`, volume({ persistentVolumeClaim: { claimName: 'c' } }), CLAIM],
    [`${POD}volumes-mount-propagation`, volume({ emptyDir: {} }, { mountPropagation: 'HostToContainer' }), {}],
    [`${POD}init-containers`, { spec: { initContainers: [{ image: 'init' }] } }, {}],
    ['multi-container-probing', withSidecar({ livenessProbe: { exec: { command: ['true'] } } }), {}],
    ['kubernetes.containerspec-addcapabilities', secured({ capabilities: { add: ['SYS_ADMIN'] } }), {}],
  ])('behind %s needs it enabled', (flag, options, others) => {
    for (const flags of [others, { ...others, [flag]: 'allowed' }]) {
      expect(told(options, flags)).toEqual([expect.stringContaining(`${flag}: enabled`)]);
    }
    expect(told(options, { ...others, [flag]: 'enabled' })).toEqual([]);
  });

  it('fieldRef needs its flag', () => {
    const options = { container: { env: [{ name: 'A', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }] } };
    expect([told(options).length, told(options, { [`${POD}fieldref`]: 'allowed' })]).toEqual([1, []]);
  });

  it.each([
    ['multi-container', withSidecar()],
    [`${POD}volumes-emptydir`, volume({ emptyDir: {} })],
  ])('behind %s is accepted until it is turned off', (flag, options) => {
    expect([told(options), told(options, { [flag]: 'disabled' })]).toEqual([[], [expect.stringContaining(flag)]]);
  });

  it('stays refused under a mistyped flag, is accepted on one machine, and is no fault when empty', () => {
    expect(told(HOST_PATH, { [`${POD}volumes-hostpath`]: 'enabeld' }).join()).toContain('hostPath is not allowed');
    expect(told(HOST_PATH, {}, 'process')).toEqual([]);
    const empty = {
      spec: { hostNetwork: false, securityContext: {}, tolerations: [] },
      ...secured({ privileged: false }),
    };
    expect(told(empty)).toEqual([]);
  });

  it('is named by adoption', () => {
    expect(missingFeatureFlags(translate([ksvc(HOST_PATH)]), { namespaces: ['default'], objects: [] })).toEqual([
      expect.stringContaining('volumes-hostpath'),
    ]);
    expect(adoptKnativeStep(translate([ksvc(HOST_PATH)]))).toMatchObject({
      state: 'refused',
      messages: [expect.stringMatching(/^Service default\/hello: hostPath .*volumes-hostpath: enabled/)],
    });
  });
});

it.each([
  ['privileged', secured({ privileged: true })],
  ['procMount', secured({ procMount: 'Unmasked' })],
  ['sysctls', { spec: { securityContext: { sysctls: [{ name: 'a', value: 'b' }] } } }],
  ['A volume of the type nfs', volume({ nfs: { server: 'a', path: '/' } })],
  ['Bidirectional mountPropagation', volume({ emptyDir: {} }, { mountPropagation: 'Bidirectional' })],
  ['hostPort and hostIP', { spec: { initContainers: [{ image: 'init', ports: [{ hostPort: 22 }] }] } }],
])('no flag lets in %s', (what, options) => {
  const open = ['securitycontext', 'volumes-mount-propagation', 'init-containers'].map((name) => [
    POD + name,
    'enabled',
  ]);
  expect(told(options, Object.fromEntries(open))).toEqual([expect.stringContaining(`error: ${what} must not be set`)]);
});

describe('with the controller', () => {
  const enabled = (state = 'enabled') => config('features', { [`${POD}volumes-hostpath`]: state });
  const podOf = (get, revision) => get('apps/Deployment', `${revision}-deployment`)?.spec.template.spec;

  it('a refused Service gets no pod until the flag is enabled, and keeps it when the flag is turned off', async () => {
    const { get, deploy, split } = await start(ksvc(HOST_PATH));
    expect([condition(get('Service')).reason, podOf(get, 'hello-00001')]).toEqual(['InvalidSpec', undefined]);
    await deploy(enabled());
    expect(podOf(get, 'hello-00001').volumes).toMatchObject([{ hostPath: { path: '/' } }]);
    await deploy(enabled('disabled'));
    expect([condition(get('Service')).reason, split()]).toEqual(['InvalidSpec', { 'hello-00001': 100 }]);
  });

  it('a Revision that is written by hand gets no Deployment, and cannot gain the field by an edit', async () => {
    const revision = (name, options) => ({
      apiVersion: API,
      kind: 'Revision',
      metadata: { name },
      spec: template(options).spec,
    });
    const { get, apply, pass } = await start(revision('bad', HOST_PATH), revision('edited', {}));
    await pass(600);
    expect([podOf(get, 'bad'), condition(get('Revision', 'bad')).message]).toEqual([
      undefined,
      expect.stringContaining('hostPath is not allowed'),
    ]);
    await apply(revision('edited', HOST_PATH));
    await pass(600);
    expect(podOf(get, 'edited')).not.toHaveProperty('volumes');
  });

  it.each([
    ['enabled', { runAsNonRoot: true }],
    ['AllowRootBounded', {}],
  ])('secure-pod-defaults: %s fills in what the manifest leaves out', async (mode, more) => {
    const container = { ports: [{ containerPort: 80 }], securityContext: { allowPrivilegeEscalation: true } };
    const { get, pass } = await start(config('features', { 'secure-pod-defaults': mode }), ksvc({ container }));
    await pass(3);
    expect(podOf(get, 'hello-00001').containers[0].securityContext).toEqual({
      allowPrivilegeEscalation: true,
      capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] },
      seccompProfile: { type: 'RuntimeDefault' },
      ...more,
    });
    expect(get('Revision', 'hello-00001').spec.containers[0].securityContext).toEqual(
      podOf(get, 'hello-00001').containers[0].securityContext,
    );
  });

  it.each([
    ['enabled', 'enabled'],
    ['disabled', 'enabled'],
  ])('a template may return to its named revision, with secure-pod-defaults %s and then %s', async (first, then) => {
    const flag = (mode) => config('features', { 'secure-pod-defaults': mode });
    const { deploy, split } = await start(flag(first), ksvc({ revision: 'hello-a' }));
    await deploy(flag(then), ksvc({ revision: 'hello-b', image: 'other' }));
    await deploy(ksvc({ revision: 'hello-a' }));
    expect(split()).toEqual({ 'hello-a': 100 });
  });
});
