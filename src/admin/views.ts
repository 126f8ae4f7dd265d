import { workloadsOf } from '../controller/objects/interceptions.ts';
import { describeFailure, type WorkloadFailure } from '../core/model/health.ts';
import type { Reading } from '../core/model/observation.ts';
import type { Comparison, WorkloadReport } from '../core/model/report.ts';
import { type Route, servicePortKey } from '../core/model/route.ts';
import type { Trigger } from '../core/model/trigger.ts';
import { describeSource, type Workload, type WorkloadKey } from '../core/model/workload.ts';
import { SECOND } from '../lib/duration.ts';
import { flatMapInSteps, type Steps } from '../lib/steps.ts';
import type {
  ExplanationView,
  FailureView,
  ReadingView,
  RouteView,
  ShadowView,
  StatusView,
  WorkloadState,
  WorkloadView,
} from './api.ts';
import type { AdminScope } from './scope.ts';

const iso = (wall: number): string => new Date(wall).toISOString();
const isoIfKnown = (wall: number | undefined): string | undefined =>
  Number.isFinite(wall) ? iso(wall ?? 0) : undefined;

export function* statusView(scope: AdminScope): Steps<StatusView> {
  const workloads = yield* flatMapInSteps(scope.workloads(), ({ key }) => {
    const report = scope.reportForList(key);
    return report ? [workloadView(scope, report)] : [];
  });
  return {
    workloads: workloads.sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name))),
    problems: scope.diagnostics(),
  };
}

export function workloadView(scope: AdminScope, report: WorkloadReport): WorkloadView {
  const { workload, decision, desired, ready, inFlight, held, failure } = report;
  return {
    name: workload.name,
    kind: kindOfWorkload(workload),
    dialect: workload.dialect,
    group: workload.group,
    state: stateOf(report),
    failure: failure && failureView(failure),
    desired,
    ready,
    decided: decision && 'replicas' in decision ? decision.replicas : undefined,
    inFlight,
    held,
    reason: decision?.reason,
    summary: summaryOf(scope, report),
    lastActiveAt: isoIfKnown(report.lastActiveAt),
    addresses: scope.localAddresses(workload.key),
    blind: scope.loadUnknown(workload.key),
    shadow: report.comparison && shadowView(report.comparison),
  };
}

export function kindOfWorkload(workload: Workload): string {
  return workload.runs === 'replicas' ? workload.target.kind : workload.owner.kind;
}

export function failingTriggers({ readings }: WorkloadReport): string[] {
  return Object.keys(readings).filter((name) => readings[name]?.state === 'failed');
}

function failureView({ output: _output, since, ...failure }: WorkloadFailure): FailureView {
  return { ...failure, since: iso(since) };
}

function shadowView({ verdict, replicas, cause, since }: Comparison): ShadowView {
  return { verdict, replicas, cause, since: iso(since) };
}

export function explanationView(scope: AdminScope, report: WorkloadReport): ExplanationView {
  const { workload, admission, failure } = report;
  const output = [...(failure?.output ?? [])];
  const { steps = [], holding, lastActivity, plan } = report.decision?.explain() ?? {};
  return {
    ...workloadView(scope, report),
    owner: describeSource(workload),
    readings: workload.triggers.map((trigger) =>
      readingView(trigger, report.readings[trigger.name], scope.clock.now()),
    ),
    steps,
    holding: holding && { by: holding.by, until: isoIfKnown(holding.until) },
    lastActivity: lastActivity && { by: lastActivity.by, at: iso(lastActivity.at) },
    plan,
    closed:
      admission.open || report.comparison
        ? undefined
        : { cause: admission.cause, until: isoIfKnown(admission.reopensAt) },
    failure: failure && { ...failureView(failure), output },
    startFailure:
      failure?.what === 'start' || failure?.what === 'crash'
        ? { reason: failure.reason, message: failure.message, output }
        : undefined,
    fault: report.fault,
    replicas: [
      ...report.replicas.map(({ id, state }) => ({ id, state })),
      ...report.jobs.map(({ name, phase }) => ({ id: name, state: phase })),
    ],
    routes: scope.routes().flatMap((route) => routeView(route, workload.key) ?? []),
    changes: scope.changes(workload.key).map((change) => ({ ...change, at: iso(change.at) })),
    problems: scope.diagnosticsOf(workload.owner),
  };
}

export function stateOf(report: WorkloadReport): WorkloadState {
  const { workload, found, desired, ready, held, admission, failure } = report;
  if (!found) return failure?.what === 'start' ? 'failing' : 'missing';
  if (failure) return 'failing';
  if (workload.runs === 'jobs' ? workload.policy.paused : workload.policy.pause?.direction === 'both') return 'paused';
  // In shadow mode no request is refused, whatever the admission says.
  if (!admission.open && !report.comparison) return admission.cause === 'paused' ? 'paused' : 'off';
  if (ready > 0 && desired > 0) return 'awake';
  return desired > 0 || held > 0 ? 'waking' : 'asleep';
}

function summaryOf(scope: AdminScope, report: WorkloadReport): string {
  const { found, failure, comparison, decision } = report;
  if (!found) return failure?.what === 'start' ? describeFailure(failure) : 'Its target does not exist.';
  if (comparison) {
    const triggers = failingTriggers(report).map((name) => `Lull cannot read ${name}.`);
    const other = failure && failure.what !== 'trigger' ? [describeFailure(failure)] : [];
    return [comparison.why(), ...triggers, ...other].join(' ');
  }
  if (failure) return describeFailure(failure) + (failure.count > 1 ? ` (${failure.count} times)` : '');
  if (report.startBlockedBy) return `Before a replica starts, Lull waits for ${report.startBlockedBy}.`;
  if (decision) return decision.explain().summary;
  return scope.leading ? 'Not decided yet.' : 'No leader can be reached, so the reason is not known.';
}

function readingView({ name, spec }: Trigger, reading: Reading | undefined, now: number): ReadingView {
  const about = { name, type: spec.type };
  if (!reading || reading.state === 'pending') return { ...about, state: 'pending' };
  const ageSeconds = Math.round(now - reading.at) / SECOND;
  return reading.state === 'ok'
    ? { ...about, state: 'ok', value: reading.sample.value, ageSeconds, note: reading.sample.note }
    : { ...about, state: 'failed', ageSeconds, error: reading.error, failures: reading.failures };
}

function routeView(route: Route, key: WorkloadKey): RouteView | undefined {
  if (!workloadsOf(route).includes(key)) return undefined;
  const weightOf = (backends: Route['backends']): number => backends.reduce((sum, { weight }) => sum + weight, 0);
  const share = weightOf(route.backends.filter(({ workload }) => workload === key)) / (weightOf(route.backends) || 1);
  return {
    protocol: route.protocol,
    hosts: route.hosts.map(({ name }) => name),
    customHosts: route.hosts.filter(({ kind, own }) => kind === 'custom' && !own).map(({ name }) => name),
    service: route.servicePort && servicePortKey(route.servicePort),
    tlsSecret: route.tls?.secret,
    percent: Math.round(share * 1000) / 10,
  };
}
