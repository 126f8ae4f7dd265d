import { expect, it } from 'vitest';
import { Translator } from '../../src/manifests/engine/translator.ts';
import { DIALECTS } from '../../src/manifests/index.ts';
import { withIdentity } from '../../src/manifests/translate-all.ts';
import { environment, operator, scaledObject } from '../keda/fixtures.ts';
import { deployment, lull, service } from '../native/support.ts';
import { app } from '../osiris/support.ts';

function translating(...manifests) {
  const translator = new Translator({ dialects: DIALECTS, environment: environment() });
  const put = (manifest) => translator.put(withIdentity(manifest));
  for (const manifest of manifests) put(manifest);
  translator.settle();
  const policy = () => {
    translator.settle();
    return [...translator.claims.workloads.values()][0].policy;
  };
  return { translator, put, policy };
}

it('translates nothing again when only a count has changed', () => {
  const { translator, put } = translating(deployment('web', lull()), service('web'));
  put(deployment('web', lull(), { replicas: 3 }));
  expect(translator.unsettled).toBe(false);
  put(deployment('web', lull(), { replicas: 'three' }));
  expect(translator.unsettled).toBe(true);
});

it('follows the counts on which a translation depends', () => {
  const osiris = translating(...app('web', { replicas: 1 }));
  expect(osiris.policy().idle).toBeDefined();
  osiris.put(app('web', { replicas: 3 })[0]);
  expect(osiris.policy().idle).toBeUndefined();

  const keda = translating(scaledObject(), deployment('worker'), operator());
  expect(keda.policy().unmanaged).toContain('KEDA has this object');
  keda.put(operator({ replicas: 0 }));
  expect(keda.policy().unmanaged).toBeUndefined();
});

it('translates nothing again when Lull has only entered a Service', () => {
  const stored = (resourceVersion, selector) => {
    const { metadata, spec, ...rest } = service('web');
    return { ...rest, metadata: { ...metadata, resourceVersion }, spec: { ...spec, selector } };
  };
  const { translator, put } = translating(deployment('web', lull()), stored('1', { app: 'web' }));
  put(stored('2', { app: 'web', 'lull.dev/via': 'gateway' }));
  expect(translator.unsettled).toBe(false);
  put(stored('3', { app: 'other', 'lull.dev/via': 'gateway' }));
  expect(translator.unsettled).toBe(true);
});
