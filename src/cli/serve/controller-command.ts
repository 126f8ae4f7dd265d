import { Command, Option } from 'commander';
import { USUAL_CLUSTER_DOMAIN } from '../../core/dialect.ts';
import { parseDuration } from '../../core/duration.ts';
import type { Member } from '../../ports/membership.ts';
import { collect, flagValue, parsePort } from '../flags.ts';
import { loadLean } from './lean.ts';
import { type ServeOptions, withServeOptions } from './options.ts';

export interface ControllerOptions extends ServeOptions {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  watchNamespace?: string[];
  advertiseAddress?: string;
  role: Member['role'];
  shadow?: boolean;
  clusterDomain: string;
  internalPort: number;
  peerPort: number;
  relayPort: number;
  drainTimeout: number;
}

const EXAMPLES = `
Examples:
  lull controller --kubeconfig test.yaml --advertise-address 10.0.0.5   beside a cluster
  lull controller --shadow                                              decide, but write nothing`;

export function controllerCommand(): Command {
  const port = flagValue(parsePort);
  const drain = new Option('--drain-timeout <duration>', 'how long requests may take to finish after SIGTERM');
  const role = new Option('--role <role>', 'take traffic, decide, or both');
  const advertise = 'where pods reach this Lull; one IP address of each family, with a comma between';
  return withServeOptions(new Command('controller'), '0.0.0.0')
    .summary('run manifests on Kubernetes')
    .description('Runs manifests on Kubernetes, inside the cluster or beside it.')
    .optionsGroup('Cluster:')
    .option('--kubeconfig <file>', 'the cluster (default: found as kubectl finds it)')
    .option('--context <name>', 'the context in the kubeconfig')
    .option('--namespace <name>', "where Lull keeps its Leases and history (default: the pod's, or the context's)")
    .option('--watch-namespace <name>', 'look only at this namespace; may be repeated', collect)
    .option('--advertise-address <ip>', `${advertise} (default: this machine's own)`)
    .addOption(role.choices(['all', 'controller', 'gateway']).default('all'))
    .option('--shadow', 'decide and report, but write nothing and take no traffic')
    .option('--cluster-domain <domain>', "the end of Services' full names", USUAL_CLUSTER_DOMAIN)
    .option('--internal-port <port>', 'as --port, but it also serves cluster-local routes', port, 8081)
    .option('--peer-port <port>', 'where gateways report to the leader', port, 7071)
    .option('--relay-port <port>', 'where gateways hand over requests for a workload with a limit', port, 7072)
    .addOption(drain.argParser(flagValue(parseDuration)).default(parseDuration('5m'), '5m'))
    .addHelpText('after', EXAMPLES)
    .action(async (options) => (await loadLean(() => import('./cluster.ts'))).serveCluster(options));
}
