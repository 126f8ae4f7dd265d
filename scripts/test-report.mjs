// Reads Vitest's JSON report.
import { existsSync, readFileSync } from 'node:fs';
import { relative } from 'node:path';
import { root } from './dependencies.mjs';

const MESSAGE_LINES = 5;
const LINE_LENGTH = 200;

function brief(message) {
  const lines = message.split('\n').filter((line) => line.trim() && !/^\s+at .*(node_modules|node:)/.test(line));
  return lines.slice(0, MESSAGE_LINES).map((line) => `  ${line.trim().slice(0, LINE_LENGTH)}`);
}

/** A file that fails in a hook or as it loads has no failed test, only a message of its own. */
function failuresOf(path, { message, assertionResults }) {
  const tests = assertionResults.filter(({ status }) => status === 'failed');
  return [
    ...(message ? [[path, message]] : []),
    ...tests.map(({ fullName, failureMessages }) => [`${path}: ${fullName}`, failureMessages.join('\n')]),
  ].map(([place, why]) => [`FAILED: ${place}`, ...brief(why)].join('\n'));
}

/** For each test file: its tests' outcomes, and a few lines on each failure. */
export function readReport(file) {
  const results = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')).testResults : [];
  return results.map((result) => {
    const path = relative(root, result.name);
    const outcomes = result.assertionResults.map(({ status }) =>
      /^(passed|failed)$/.test(status) ? status : 'skipped',
    );
    return { path, outcomes, failures: failuresOf(path, result) };
  });
}
