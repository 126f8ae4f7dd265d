// Knative's own objects, and a way to take the steps of a move with no cluster.
import { mergePatch } from '../../src/platforms/local/merge.ts';
import { translate } from '../knative/rig.ts';

export const knative = (name, replicas) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace: 'knative-serving' },
  spec: { replicas },
});
export const webhook = (name, namespace) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name },
  webhooks: [{ clientConfig: { service: { namespace, name: 'webhook' } } }],
});
export const CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'revisions.serving.knative.dev' },
  spec: {},
};

/** Carries out steps until there are none, as the command does. */
export function carryOut(nextStep, manifests) {
  let { objects } = translate(manifests);
  for (let round = 0; round < 10; round++) {
    const step = nextStep(translate(objects));
    if (step.state !== 'act')
      return { ...step, objects, named: (name) => objects.filter(({ metadata }) => metadata.name === name) };
    const patched = (object) =>
      step.patch
        .filter((each) => each.object.uid === object.metadata.uid)
        .reduce((all, { merge }) => mergePatch(all, merge), object);
    const kept = objects.filter(({ metadata }) => !step.remove.some(({ uid }) => uid === metadata.uid));
    objects = translate([...kept.map(patched), ...(step.create ?? [])]).objects;
  }
  throw new Error('The steps never end');
}
