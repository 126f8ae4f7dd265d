// KEDA's own metrics, for the alerts and dashboards that read them.

import type { Controller } from '../../controller/controller.ts';
import type { WorkloadReport } from '../../core/model/report.ts';
import { COMPOSITE_METRIC, type TriggerStatusNames } from '../../core/model/trigger.ts';
import { SECOND } from '../../lib/duration.ts';
import type { WorkloadStats } from '../monitor/workload-stats.ts';
import { type Exposition, labelsOf } from './exposition.ts';

const RESOURCE_TYPES: Record<string, string> = {
  ScaledObject: 'scaled_object',
  ScaledJob: 'scaled_job',
  TriggerAuthentication: 'trigger_authentication',
  ClusterTriggerAuthentication: 'cluster_trigger_authentication',
  CloudEventSource: 'cloudevent_source',
  ClusterCloudEventSource: 'cloudevent_source',
};

/** KEDA calls a trigger that has no name by its Go type. These are not the trigger's type in camel case. */
const SCALER_NAMES: Record<string, string> = {
  activemq: 'activeMQ',
  arangodb: 'arangoDB',
  'artemis-queue': 'artemis',
  'aws-dynamodb': 'awsDynamoDB',
  'aws-dynamodb-streams': 'awsDynamoDBStreams',
  'azure-eventhub': 'azureEventHub',
  'azure-servicebus': 'azureServiceBus',
  beanstalkd: 'Beanstalkd',
  couchdb: 'couchDB',
  cpu: 'cpuMemory',
  'gcp-cloudtasks': 'gcpCloudTasks',
  'gcp-pubsub': 'pubsub',
  'gcp-stackdriver': 'stackdriver',
  'gcp-storage': 'gcs',
  influxdb: 'influxDB',
  memory: 'cpuMemory',
  'metrics-api': 'metricsAPI',
  mongodb: 'mongoDB',
  mysql: 'mySQL',
  'nats-jetstream': 'natsJetStream',
  'new-relic': 'newrelic',
  postgresql: 'postgreSQL',
  predictkube: 'PredictKube',
  rabbitmq: 'rabbitMQ',
  'redis-cluster': 'redis',
  'redis-cluster-streams': 'redisStreams',
  'redis-sentinel': 'redis',
  'redis-sentinel-streams': 'redisStreams',
  'solace-direct-messaging': 'SolaceDM',
  'solace-event-queue': 'Solace',
  solarwinds: 'solarWinds',
  splunk: 'Splunk',
};

function scalerOf({ named, name, type }: TriggerStatusNames): string {
  const camel = type.replace(/-(\w)/g, (_dash, letter: string) => letter.toUpperCase());
  return named ? name : `${SCALER_NAMES[type] ?? camel}Scaler`;
}

/** KEDA is usually scraped without `honor_labels`, so its dashboards ask for `exported_namespace`. Both are given. */
const namespaceLabels = (namespace: string): string => labelsOf({ namespace, exported_namespace: namespace });

export function addKedaWorkload(out: Exposition, report: WorkloadReport, stats: WorkloadStats): void {
  const { workload, decision, readings } = report;
  const { kind, namespace, name } = workload.owner;
  const { policy } = workload;
  const where = namespaceLabels(namespace);
  const type = kind.toLowerCase();
  const scalerLabels = (scaler: string, index: number, metric: string): string =>
    where + labelsOf({ scaledObject: name, scaler, triggerIndex: `${index}`, metric, type });
  const active = decision?.activeMetrics ?? [];
  const hasFormula = policy.metrics.some((metric) => metric.kind === 'formula');
  if (hasFormula) {
    const labels = scalerLabels(COMPOSITE_METRIC, 0, COMPOSITE_METRIC);
    out.add('keda_scaler_active', labels, Number(active.length > 0));
    const result = decision && 'formulaResult' in decision ? decision.formulaResult : undefined;
    if (result !== undefined) out.add('keda_scaler_metrics_value', labels, result);
  }
  let errors = 0;
  let lateMs: number | undefined;
  for (const trigger of workload.dialectData as readonly TriggerStatusNames[]) {
    const failed = stats.triggers?.get(trigger.name)?.errors ?? 0;
    errors += failed;
    if (trigger.type === 'cpu' || trigger.type === 'memory') {
      // KEDA leaves these to the HPA, and calls them active.
      if (!hasFormula) out.add('keda_scaler_active', scalerLabels(scalerOf(trigger), trigger.index, trigger.type), 1);
      continue;
    }
    const labels = scalerLabels(scalerOf(trigger), trigger.index, trigger.externalName);
    const isActive = trigger.metrics.some((metric) => active.includes(metric));
    if (!hasFormula) out.add('keda_scaler_active', labels, Number(isActive));
    out.add('keda_scaler_detail_errors_total', labels, failed);
    const metric = policy.metrics.find((each) => each.name === trigger.name);
    if (metric?.kind === 'window') out.add('keda_scaler_metrics_value', labels, isActive ? metric.replicas : 0);
    const reading = readings[trigger.name];
    if (reading?.state === 'ok') out.add('keda_scaler_metrics_value', labels, reading.sample.value);
    if (!reading || reading.state === 'pending') continue;
    out.add('keda_scaler_metrics_latency_seconds', labels, (reading.tookMs ?? 0) / SECOND);
    lateMs = Math.max(lateMs ?? 0, reading.lateMs ?? 0);
  }
  if (lateMs !== undefined)
    out.add('keda_internal_scale_loop_latency_seconds', where + labelsOf({ type, resource: name }), lateMs / SECOND);
  if (workload.runs === 'jobs') out.add('keda_scaled_job_errors_total', where + labelsOf({ scaledJob: name }), errors);
  else {
    const labels = where + labelsOf({ scaledObject: name });
    out.add('keda_scaled_object_errors_total', labels, errors);
    out.add('keda_scaled_object_paused', labels, Number(workload.policy.pause?.direction === 'both'));
  }
}

export function addKedaTotals(
  out: Exposition,
  controller: Controller,
  build: { version: string; commit: string },
): void {
  out.add('keda_build_info', labelsOf({ version: `lull-${build.version}`, git_commit: build.commit }), 1);
  const [resources, triggers, queued, events] = [new Totals(), new Totals(), new Totals(), new Totals()];
  for (const { apiVersion, kind, metadata, spec } of controller.objects()) {
    const type = apiVersion.includes('keda.sh/') && RESOURCE_TYPES[kind];
    if (!type) continue;
    // KEDA counts what has no namespace under "default".
    resources.add(namespaceLabels(metadata.namespace || 'default') + labelsOf({ type }), 1);
    const written = (spec as { triggers?: unknown } | undefined)?.triggers;
    for (const each of Array.isArray(written) ? written : []) {
      if (typeof each?.type === 'string') triggers.add(labelsOf({ type: each.type }), 1);
    }
  }
  for (const sink of controller.eventSinks()) {
    const where = namespaceLabels(sink.owner.namespace);
    const labels = where + labelsOf({ cloudeventsource: sink.owner.name, eventsink: sink.destination });
    events.add(`${labels}state="emitted",`, sink.sent);
    events.add(`${labels}state="failed",`, sink.failed);
    queued.add(where, sink.queued);
  }
  for (const [labels, total] of resources) out.add('keda_resource_registered_total', labels, total);
  for (const [labels, total] of triggers) out.add('keda_trigger_registered_total', labels, total);
  for (const [labels, total] of events) out.add('keda_cloudeventsource_events_emitted_total', labels, total);
  for (const [labels, total] of queued) out.add('keda_cloudeventsource_events_queued', labels, total);
}

class Totals extends Map<string, number> {
  add(labels: string, amount: number): void {
    this.set(labels, (this.get(labels) ?? 0) + amount);
  }
}
