import type { VersionView } from '../../admin/api.ts';
import { type Address, formatAddress } from '../../core/address.ts';
import { InputError, messageOf } from '../../core/problem.ts';
import { EXIT, Exit } from '../exit.ts';
import { readSigns } from '../home.ts';
import { DEFAULT_ADMIN } from '../serve/options.ts';
import { ask, directLine, type Line } from './client.ts';
import type { ClusterFlags } from './cluster.ts';

export interface FindOptions extends ClusterFlags {
  admin?: Address;
}

export function namesOneLull({ admin, kubeconfig, context, namespace }: FindOptions): boolean {
  return (admin ?? kubeconfig ?? context ?? namespace) !== undefined;
}

/** As `findEveryLull`, but two installations in a cluster may decide on the same workloads, so one must be chosen. */
export async function findLulls(options: FindOptions): Promise<Line[]> {
  const lines = await findEveryLull(options);
  const choices = lines.map(({ flag }) => flag).filter((flag) => flag.startsWith('--namespace'));
  if (choices.length < 2) return lines;
  throw new Exit(EXIT.badInput, 'several Lulls run in this cluster', `Add ${choices.join(' or ')}.`);
}

/** The Lull that the flags name; or else every one that runs on this machine; or else those in kubectl's cluster. */
export async function findEveryLull(options: FindOptions): Promise<Line[]> {
  const token = process.env.LULL_ADMIN_TOKEN?.trim() || undefined;
  if (options.admin) {
    const address = formatAddress(options.admin);
    return [directLine(address, token ?? readSigns().find((sign) => sign.admin === address)?.token)];
  }
  if (namesOneLull(options)) return inCluster(options, token);
  const local = await onThisMachine(() => true);
  if (local.length > 0) return local;
  return inCluster(options, token).catch((error: unknown) => {
    const fix = 'Start one, or name it with --admin, --kubeconfig or --context.';
    if (error instanceof InputError && error.message.startsWith('Found no kubeconfig')) {
      throw new Exit(EXIT.unreachable, 'no Lull is running on this machine', fix);
    }
    throw new Exit(EXIT.unreachable, `no Lull is running on this machine, and ${messageOf(error)}`);
  });
}

async function inCluster(flags: ClusterFlags, token: string | undefined): Promise<Line[]> {
  const { server, lines } = await (await import('./cluster.ts')).findInCluster(flags, token);
  if (lines.length > 0) return lines;
  const { namespace } = flags;
  const beside = await onThisMachine(
    ({ cluster }) => cluster?.server === server && (namespace === undefined || cluster.namespace === namespace),
  );
  if (beside.length > 0) return beside;
  const where = `${namespace ? `namespace ${namespace} of ` : ''}the cluster at ${server}`;
  throw new Exit(EXIT.unreachable, `${where} has no Lull`, 'Install the chart, or check --context and --namespace.');
}

async function onThisMachine(fits: (version: VersionView) => boolean): Promise<Line[]> {
  const answering = async (lines: Line[]): Promise<Line[]> => {
    const fitting = await Promise.all(lines.map((line) => ask<VersionView>(line, 'version').then(fits, () => false)));
    return lines.filter((_, index) => fitting[index]);
  };
  const signed = await answering(readSigns().map((sign) => directLine(sign.admin, sign.token)));
  // One that another user started leaves no sign here.
  return signed.length > 0 ? signed : answering([directLine(formatAddress(DEFAULT_ADMIN), undefined)]);
}
