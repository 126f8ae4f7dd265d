import { formatAddress } from '../../../core/address.ts';
import { MINUTE, SECOND } from '../../../core/duration.ts';
import type { TriggerSpec } from '../../../core/signal.ts';
import type { TriggerContext } from '../../frame/context.ts';
import { defineTrigger } from '../../frame/define.ts';
import { AUTH, flag, key, text } from '../../frame/keys.ts';
import { load } from '../../frame/load.ts';
import { once } from '../../frame/once.ts';
import { sum } from '../../frame/reply.ts';
import { parseAddress } from '../../net/address.ts';
import type { Lease } from '../../net/connections.ts';
import { certificateKeys } from '../../net/tls.ts';
import { type GrpcChannel, GrpcError, grpcConnector, UNIMPLEMENTED } from './grpc.ts';
import type { Amounts } from './proto.ts';

const TARGETS_REUSE_MS = MINUTE;
const FIRST_RETRY_MS = 2 * SECOND;
const LONGEST_RETRY_MS = MINUTE;
export const MOST_METRICS = 32;

const loadMethods = once(() => load('the gRPC codec', () => import('./proto.ts')));
const amountOf = ({ whole, fraction }: Amounts['amounts'][number]): number => (fraction > 0 ? fraction : whole);
const target = key({
  name: 'host:port',
  parse: (written) => parseAddress(written.replace(/^dns:(\/\/\/)?(?!\d+$)/, ''), 443),
});

export const external = defineTrigger({
  types: ['external', 'external-push'],
  doc: `Any scaler that serves KEDA's gRPC interface. It names its own metrics and targets, and says whether it is active. All
metadata is passed on, with the value of its variable in each \`…FromEnv\` key. \`external-push\` also keeps \`StreamIsActive\`
open, and wakes on \`true\`. One that names an \`httpScaledObject\` or \`interceptorRoute\` is served by Lull's gateway.`,
  forwardsMetadata: true,
  keys: {
    scalerAddress: target('The scaler.', { required: true }),
    enableTLS: flag('Use TLS. A CA or a certificate turns it on too.', { default: false }),
    unsafeSsl: certificateKeys.unsafeSsl,
    caCert: certificateKeys.ca,
    tlsClientCert: certificateKeys.cert,
    tlsClientKey: text('The key of the client certificate, in PEM.', { from: AUTH, secret: true }),
    tlsCertFile: text('', { unused: 'no file is read, so give the certificate as the parameter caCert' }),
  },
  check({ tlsClientCert, tlsClientKey }, review) {
    if (tlsClientCert || tlsClientKey) review.require(['tlsClientCert', 'tlsClientKey'], 'for a client certificate');
  },
  describe: ({ scalerAddress }) => ({
    metricName: 'external',
    subject: `the external scaler${scalerAddress ? ` at ${formatAddress(scalerAddress)}` : ''}`,
  }),
  open({ scalerAddress, enableTLS, unsafeSsl, caCert: ca, tlsClientCert: cert, tlsClientKey: key }, context) {
    const { spec, clock } = context;
    const tls = enableTLS || ca || cert ? { ca, cert, key, unsafeSsl } : undefined;
    const lease = context.lease(grpcConnector, { ...scalerAddress, tls });
    const scaledObjectRef = { ...spec.owner, scalerMetadata: forwarded(spec) };
    if (spec.type === 'external-push') followPushes(lease, scaledObjectRef, context);
    let known: { targets: Amounts['amounts']; until: number } | undefined;
    return (abort) =>
      lease.use(abort, async (channel) => {
        const { getMetricSpec, getMetrics, isActive } = await loadMethods();
        if (!known || clock.now() >= known.until) {
          const { amounts } = await channel.call(getMetricSpec, scaledObjectRef, abort);
          known = { targets: checked(amounts, spec), until: clock.now() + TARGETS_REUSE_MS };
        }
        const metrics = await Promise.all(
          known.targets.map(async (each) => {
            const { amounts } = await channel.call(getMetrics, { scaledObjectRef, metricName: each.name }, abort);
            const value = sum(amounts.map(amountOf));
            if (amounts.length === 0 || !Number.isFinite(value))
              throw new Error(`the scaler gave no value for "${each.name}"`);
            return { name: each.name, value, target: amountOf(each) };
          }),
        );
        const { result: active } = await channel.call(isActive, scaledObjectRef, abort);
        return { value: metrics[0]?.value ?? NaN, active, metrics };
      });
  },
});

function checked(targets: Amounts['amounts'], { inFormula }: TriggerSpec): Amounts['amounts'] {
  if (targets.length === 0 || targets.length > MOST_METRICS) {
    throw new Error(`the scaler names ${targets.length} metrics, where 1 to ${MOST_METRICS} are allowed`);
  }
  const bad = targets.find((each) => !(amountOf(each) > 0 && Number.isFinite(amountOf(each))));
  if (bad && !inFormula) throw new Error(`the scaler's target for "${bad.name}" is not above 0`);
  return targets;
}

function forwarded({ metadata, env }: TriggerSpec): Record<string, string> {
  const entries = Object.entries(metadata).flatMap(([name, value]) => {
    if (!name.endsWith('FromEnv')) return [[name, value]];
    return Object.hasOwn(env, value) && env[value] ? [[name, env[value]]] : [];
  });
  return Object.fromEntries(entries);
}

/** Polls report a scaler that is down, so a broken stream is only opened again. */
function followPushes(lease: Lease<GrpcChannel>, reference: object, context: TriggerContext): void {
  const { closed, clock, listener, log, workload } = context;
  let wait = FIRST_RETRY_MS;
  let cancel = (): void => {};
  closed.addEventListener('abort', () => cancel());
  async function listen(): Promise<void> {
    try {
      await lease.use(closed, async (channel) => {
        for await (const { result } of channel.stream((await loadMethods()).streamIsActive, reference, closed)) {
          wait = FIRST_RETRY_MS;
          if (result && !closed.aborted) listener.activate();
        }
      });
    } catch (error) {
      if (error instanceof GrpcError && error.status === UNIMPLEMENTED && wait === FIRST_RETRY_MS) {
        log.warn('the external scaler does not push, so it is only polled', { workload });
      }
    }
    if (closed.aborted) return;
    cancel = clock.after(wait, () => void listen());
    wait = Math.min(wait * 2, LONGEST_RETRY_MS);
  }
  void listen();
}
