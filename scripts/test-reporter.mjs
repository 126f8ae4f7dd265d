// A Vitest reporter for scripts/test.mjs. Vitest's own JSON omits timeouts' messages, failed hooks and unhandled errors.
import { writeFileSync } from 'node:fs';

const MOST_LINES = 6;
const LONGEST_LINE = 200;

function describe(place, errors) {
  const texts = errors.flatMap((error) => [
    error.message,
    error.cause?.message,
    /^ +at .*\/test\/.*/m.exec(error.stack)?.[0],
  ]);
  const lines = texts.flatMap((text) => text?.trim().split('\n') ?? []).slice(0, MOST_LINES);
  return [`FAILED: ${place}`, ...lines.map((line) => `  ${line.slice(0, LONGEST_LINE)}`)].join('\n');
}

function failuresIn(file) {
  const path = file.relativeModuleId;
  return [
    [path, file.errors()],
    ...[...file.children.allSuites()].map((suite) => [`${path} > ${suite.fullName}`, suite.errors()]),
    ...[...file.children.allTests('failed')].map((test) => [`${path} > ${test.fullName}`, test.result().errors]),
  ].flatMap(([place, errors]) => (errors.length > 0 ? describe(place, errors) : []));
}

function outcomeOf(test) {
  const { state } = test.result();
  return state === 'pending' ? 'skipped' : state;
}

/** Writes each file's outcomes, and a few lines on each failure, to the file that LULL_TEST_REPORT names. */
export default class Reporter {
  onTestRunEnd(files, unhandled) {
    const report = {
      files: files.map((file) => ({
        path: file.relativeModuleId,
        outcomes: [...file.children.allTests()].map(outcomeOf),
      })),
      failures: [...files.flatMap(failuresIn), ...unhandled.map((error) => describe('an unhandled error', [error]))],
    };
    writeFileSync(process.env.LULL_TEST_REPORT, JSON.stringify(report));
  }
}
