import { CloudWatchClient, PutMetricDataCommand } from '@aws-sdk/client-cloudwatch';
import { SQS } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { lacks } from '../support/programs.ts';
import { startHttp } from '../support/servers/http.ts';
import { startMoto } from '../support/servers/moto.ts';
import { items, triggerContract } from './contract.ts';
import { open, SECRET, specOf } from './harness.ts';
import { patientClock } from './patient-clock.ts';

describe.skipIf(lacks('moto_server'))('AWS, as moto emulates it', () => {
  let moto: Awaited<ReturnType<typeof startMoto>>;
  let sqs: SQS;
  let QueueUrl: string;
  beforeAll(async () => {
    moto = await startMoto();
    vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true');
    vi.stubEnv('AWS_ACCESS_KEY_ID', 'LULLSOWNKEY');
    vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'test');
    vi.stubEnv('AWS_ENDPOINT_URL', moto.settings.endpoint);
    vi.stubEnv('AWS_WEB_IDENTITY_TOKEN_FILE', undefined);
    sqs = new SQS(moto.settings);
    ({ QueueUrl } = await sqs.createQueue({ QueueName: 'jobs' }));
  });
  afterAll(() => moto?.close());

  const at = (port = moto.port) => ({ awsRegion: 'us-east-1', awsEndpoint: `http://127.0.0.1:${port}` });
  const keys = (awsSecretAccessKey = SECRET) => ({ awsAccessKeyID: 'test', awsSecretAccessKey });
  const queue = (more: object, port?: number) =>
    specOf('aws-sqs-queue', { ...at(port), queueURL: QueueUrl, ...more }, keys());

  triggerContract('aws-sqs-queue', {
    port: () => moto.port,
    spec: (port) => queue({}, port),
    async set(count) {
      await sqs.deleteQueue({ QueueUrl });
      await sqs.createQueue({ QueueName: 'jobs' });
      const Entries = items(count).map((Id) => ({ Id, MessageBody: Id }));
      if (count > 0) await sqs.sendMessageBatch({ QueueUrl, Entries });
    },
    open: true,
    keepsNoConnection: true,
  });

  it('counts messages in flight and delayed ones as it is told, and fails on a missing queue', async () => {
    const { QueueUrl } = await sqs.createQueue({ QueueName: 'mixed' });
    for (const DelaySeconds of [0, 0, 0, 600]) await sqs.sendMessage({ QueueUrl, MessageBody: 'a', DelaySeconds });
    await sqs.receiveMessage({ QueueUrl, VisibilityTimeout: 600 });
    const value = (more = {}) => open(queue({ queueURL: QueueUrl, ...more })).value();
    expect([await value(), await value({ scaleOnInFlight: false }), await value({ scaleOnDelayed: true })]).toEqual([
      3, 2, 4,
    ]);
    expect(await value({ queueURL: 'mixed' })).toBe(3);
    await expect(value({ queueURL: `${QueueUrl}-absent` })).rejects.toThrow('does not exist');
  });

  // One point to a minute, each newer than the last, and all of them in the past hour.
  const begun = Math.floor(Date.now() / 60_000) * 60_000 - 50 * 60_000;
  let points = 0;
  const metric = (more = {}, port?: number) =>
    specOf(
      'aws-cloudwatch',
      {
        ...{ ...at(port), namespace: 'Shop', metricName: 'Waiting', dimensionName: 'a;b', dimensionValue: '1;2' },
        ...{ targetMetricValue: 1, minMetricValue: -1, metricStatPeriod: 60, metricCollectionTime: 3600, ...more },
      },
      keys(),
    );
  function put(Value: number) {
    const Dimensions = [
      { Name: 'a', Value: '1' },
      { Name: 'b', Value: '2' },
    ];
    const MetricData = [{ MetricName: 'Waiting', Dimensions, Value, Timestamp: new Date(begun + points++ * 60_000) }];
    return new CloudWatchClient(moto.settings).send(new PutMetricDataCommand({ Namespace: 'Shop', MetricData }));
  }
  triggerContract('aws-cloudwatch', {
    port: () => moto.port,
    spec: (port) => metric({}, port),
    set: put,
    open: true,
    keepsNoConnection: true,
  });

  it('skips the end that it is told to, and stands in for missing data or fails', async () => {
    await put(11);
    const clock = { ...patientClock, wall: () => begun + points * 60_000 + 30_000 };
    await put(12);
    expect(await open(metric(), { clock }).value()).toBe(12);
    expect(await open(metric({ metricEndTimeOffset: 60 }), { clock }).value()).toBe(11);
    expect(await open(metric({ metricName: 'Absent' })).read()).toMatchObject({ value: -1, note: /no data/ });
    await expect(open(metric({ metricName: 'Absent', ignoreNullValues: false })).read()).rejects.toThrow(
      'no data point',
    );
  });

  describe('pod identity', () => {
    const roleArn = 'arn:aws:iam::123456789012:role/reader';
    async function signedWith(identity, inspector = {}) {
      const server = await startHttp(() => ({ data: { resultType: 'scalar', result: [0, '1'] } }));
      onTestFinished(server.close);
      const metadata = { serverAddress: server.url, query: 'a + b', threshold: 1, awsRegion: 'us-east-1' };
      const trigger = open(specOf('prometheus', metadata, {}, { identity: { provider: 'aws', ...identity } }), {
        inspector,
      } as never);
      await trigger.read();
      await trigger.read();
      return server.requests.map(
        ({ headers }) => /Credential=(\w+)\/\d+\/us-east-1\/aps\//.exec(headers.authorization)[1],
      );
    }

    it("signs with Lull's own credentials", async () => {
      expect(await signedWith({ owner: 'lull' })).toEqual(['LULLSOWNKEY', 'LULLSOWNKEY']);
    });

    it('assumes a role once', async () => {
      const [first, second] = await signedWith({ owner: 'lull', roleArn });
      expect([first, second]).toEqual([expect.stringMatching(/^ASIA/), first]);
    });

    it("assumes the role of the workload's service account, and never falls back on Lull's own", async () => {
      const identity = { owner: 'workload', serviceAccount: 'worker' };
      const serviceAccountToken = vi.fn(async () => 'a-web-identity-token');
      const serviceAccountAnnotations = async () => ({ 'eks.amazonaws.com/role-arn': roleArn });
      expect((await signedWith(identity, { serviceAccountToken, serviceAccountAnnotations }))[0]).toMatch(/^ASIA/);
      expect(serviceAccountToken.mock.calls).toEqual([['shop', 'worker', 'sts.amazonaws.com']]);
      await expect(signedWith(identity)).rejects.toThrow('"worker" has no eks.amazonaws.com/role-arn');
    });

    it('reads a queue through a role', async () => {
      const { QueueUrl: queueURL } = await sqs.createQueue({ QueueName: 'empty' });
      expect(await open(specOf('aws-sqs-queue', { ...at(), queueURL }, { awsRoleArn: roleArn })).value()).toBe(0);
    });
  });
});
