// `npm run test:nodes -- [--keep] [VITEST ARGUMENTS]`: drains, lost nodes, partitions and upgrades, on three nodes.
import { ensureDependencies } from '../../scripts/dependencies.mjs';
import { findProgram, howToGet } from '../../scripts/programs.mjs';
import { buildEarlierRelease, EARLIER } from './earlier-release.mjs';

function refuse(message) {
  console.error(message);
  process.exit(2);
}

if (process.env.LULL_TEST_KUBECONFIG) refuse('This run uses only the sandbox cluster. Unset LULL_TEST_KUBECONFIG.');
if (!findProgram('gcc')) refuse(`This run needs gcc. To get it: ${howToGet('gcc')}`);

ensureDependencies();
for (const release of EARLIER) buildEarlierRelease(release);
process.argv.push('--three-nodes');
await import('../cluster/run.mjs');
