// The releases that an upgrade starts from, built from this repository's history.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/dependencies.mjs';

function release(commit, keepsLimit) {
  const folder = join(root, 'node_modules', '.cache', `lull-${commit}`);
  return { commit, keepsLimit, folder, chart: join(folder, 'charts', 'lull'), dist: join(folder, 'dist') };
}

/** The first cannot relay to later ones, so during its upgrade each release keeps a `limit` by itself. */
export const EARLIER = [release('764f424', false), release('36bc5c2', true)];

/** It installs that commit's own packages, so call it outside the sandbox, which has no route to a registry. */
export function buildEarlierRelease({ commit, folder, dist }) {
  if (existsSync(join(dist, 'THIRD-PARTY-LICENSES.txt'))) return;
  const sources = execFileSync('git', ['archive', commit], { cwd: root, maxBuffer: 2 ** 28 });
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  execFileSync('tar', ['-x', '-C', folder], { input: sources });
  const env = { ...process.env, LULL_COMMIT: commit };
  execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: folder, env, stdio: 'inherit' });
  rmSync(join(folder, 'node_modules'), { recursive: true });
}
