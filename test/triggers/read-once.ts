// A program to bundle. It prints one reading of the signal in its argument, and must then end by itself.
import { SILENT_LOG } from '../../src/ports/log.ts';
import { createTriggers } from '../../src/triggers/open.ts';
import { patientClock } from './patient-clock.ts';

const { signal, replicas } = JSON.parse(process.argv[2]);
const triggers = createTriggers({
  inspector: { replicas: () => replicas } as never,
  clock: patientClock,
  log: SILENT_LOG,
});
const trigger = triggers.open(signal, 'workload', { activate() {}, changed() {} });
console.log((await trigger.read(new AbortController().signal)).value);
trigger.close();
