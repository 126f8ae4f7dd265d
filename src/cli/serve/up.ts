import { existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { DiagnosticView } from '../../admin/api.ts';
import type { ManifestFiles } from '../../admin/diagnostics.ts';
import type { Index } from '../../core/model/dialect.ts';
import { type Diagnostic, describeRef, type Manifest } from '../../core/model/objects.ts';
import type { Route } from '../../core/model/route.ts';
import { describeLocation } from '../../files/diagnostic.ts';
import { formatDiagnostics, inFileOrder, wantsColor } from '../../files/format.ts';
import type { LocatedDiagnostic, ManifestSet } from '../../files/manifests.ts';
import { watchManifests } from '../../files/watch.ts';
import { isError, sentenceOf } from '../../lib/diagnostic.ts';
import { flatMapInSteps, runAtOnce, runInSlices, type Steps } from '../../lib/steps.ts';
import { translateAll, translateInSteps } from '../../manifests/translate-all.ts';
import { checkRunnable } from '../../platforms/process/runnable.ts';
import { type Configuration, readLastGoodManifests } from '../../platforms/process/state/last-good.ts';
import { storedBeyond } from '../../platforms/process/state/persisted-objects.ts';
import type { Log } from '../../ports/log.ts';
import { unreadKindDiagnostics } from '../check/unread-kinds.ts';
import { EXIT, Exit } from '../exit.ts';
import { defaultStateDir } from '../home.ts';
import { createLog, isTextLog } from '../log.ts';
import { type ProjectFlags, readOptionsOf } from '../project-flags.ts';
import { systemClock } from '../system-clock.ts';
import { withFreePort } from './free-port.ts';
import type { LabelledContainers } from './labelled-containers.ts';
import { announce, type LocalLull, PROCESS_ENVIRONMENT, serveLocally } from './local.ts';
import type { LocalOptions } from './options.ts';

export async function up(named: readonly string[], options: LocalOptions & ProjectFlags): Promise<void> {
  // Named after a file, so that its state folder is not that of the folder's manifests.
  const paths = named.length > 0 || options.containers ? named : ['compose.yaml'];
  const log = createLog(options);
  const checker = new ManifestChecker(log, isTextLog(options));
  const sources = paths.map((path) => resolve(path)).sort();
  const stateDir = options.stateDir ?? stateDirOf(paths, sources);
  const editable = paths.some((path) => !isStream(path));
  const keep = ({ platform }: LocalLull, { manifests }: ManifestSet): void => {
    if (editable) platform.keepAsLastGood({ paths: sources, manifests });
  };
  const besideTraffic = <Result>(steps: Steps<Result>): Promise<Result> => runInSlices(steps, systemClock);
  let onServing: (lull: LocalLull) => void;
  const serving = new Promise<LocalLull>((resolve) => {
    onServing = resolve;
  });
  let declared: readonly Manifest[] = [];
  const withContainers = (): readonly Manifest[] => checker.containers?.beside(declared) ?? declared;
  const takeEdit = async (set: ManifestSet): Promise<void> => {
    const lull = await serving;
    if (!(await besideTraffic(checker.check(set))))
      log.error('the edit was not applied, and the last good configuration goes on');
    else {
      declared = set.manifests;
      lull.platform.setManifests(withContainers());
      keep(lull, set);
      log.info('applied an edit', { objects: set.manifests.length });
    }
  };
  const watch = await watchManifests(named, takeEdit, { ...readOptionsOf(named, options), run: besideTraffic });
  try {
    const good = runAtOnce(checker.check(watch.initial));
    const present = watch.initial.manifests;
    // No edit can mend a stream, and without the first path it is not known which folder the programs' data is in.
    const mayGoOn = editable && (named.length === 0 || paths[0] === '-' || existsSync(paths[0] ?? ''));
    const manifests = good ? present : mayGoOn && despiteErrors({ paths: sources, manifests: present }, stateDir, log);
    if (!manifests) throw new Exit(EXIT.badInput, 'the manifests have errors, so nothing was started');
    declared = manifests;
    if (options.containers) {
      checker.containers = new (await import('./labelled-containers.ts')).LabelledContainers({
        log,
        changed: () => void serving.then(({ platform }) => platform.setManifests(withContainers())),
        report: (diagnostics) => checker.report(diagnostics),
      });
      // What the files run need not wait for the engine.
      if ((await checker.containers.asked) && paths.length === 0)
        throw new Exit(EXIT.failed, 'the container engine does not answer, so nothing was started');
    }
    await serveLocally(
      {
        command: 'up',
        options: withFreePort(options, manifests),
        log,
        manifests: withContainers(),
        stateDir,
        baseDir: baseDirOf(paths),
        files: checker,
        observer: { diagnostic: (diagnostic) => checker.reportIfNew(diagnostic) },
      },
      (running) => {
        if (good) keep(running, watch.initial);
        const host = exampleHost(running.controller.routes.all());
        announce(log, running, host && `http://${host}:${running.gateway.port}/`);
        onServing(running);
      },
    );
  } finally {
    watch.close();
    checker.containers?.close();
  }
}

/** What to start when the files have errors, so that one typo does not keep every app down. */
function despiteErrors(now: Configuration, stateDir: string, log: Log): readonly Manifest[] | undefined {
  const lastGood = readLastGoodManifests(stateDir, now);
  if (lastGood) {
    log.error('the manifests have errors, so the last good configuration is started');
    return lastGood;
  }
  const errors = runAtOnce(diagnose(now.manifests)).filter(isError);
  const invalid = new Set(errors.map(({ object }) => describeRef(object)));
  const { workloads } = translateAll(now.manifests, PROCESS_ENVIRONMENT);
  if (workloads.every(({ owner }) => invalid.has(describeRef(owner)))) return undefined;
  // An object that cannot be read would count as deleted, and nothing could bring back its revisions.
  const [missing] = storedBeyond(stateDir, now.manifests);
  if (missing) {
    throw new Exit(
      EXIT.badInput,
      `the manifests have errors, and a start without ${missing} would delete its history, so nothing was started`,
      'Mend the errors, and start again.',
    );
  }
  log.error('the manifests have errors, so only what can be read is started');
  return now.manifests;
}

/** Checks the files before they are applied, and reports each diagnostic with its location. */
class ManifestChecker implements ManifestFiles {
  containers: LabelledContainers | undefined;
  readonly #log: Log;
  readonly #asText: boolean;
  readonly #indexes = new Set<Index>();
  #accepted: ManifestSet | undefined;
  #reported = new Set<string>();
  #latest: readonly DiagnosticView[] = [];

  constructor(log: Log, asText: boolean) {
    this.#log = log;
    this.#asText = asText;
  }

  /** Returns whether the set may be applied. */
  *check(set: ManifestSet): Steps<boolean> {
    const found = set.failed ? [] : yield* diagnose(set.manifests, this.#indexes);
    const diagnostics = [...set.diagnostics, ...(yield* flatMapInSteps(found, (each) => [set.locate(each)]))];
    this.report(diagnostics.filter((each) => isError(each) || !this.#reported.has(identityOf(each))));
    this.#latest = inFileOrder(diagnostics).map(viewOf);
    if (diagnostics.some(isError)) return false;
    this.#accepted = set;
    this.#reported = new Set(diagnostics.map(identityOf));
    return true;
  }

  diagnostics(): readonly DiagnosticView[] {
    return [...this.#latest, ...(this.containers?.diagnostics() ?? []).map(viewOf)];
  }

  locate(diagnostic: Diagnostic): DiagnosticView {
    return viewOf(this.#located(diagnostic) ?? { ...diagnostic, object: describeRef(diagnostic.object) });
  }

  /** For a diagnostic that the running controller finds. */
  reportIfNew(found: Diagnostic): void {
    const diagnostic = this.#located(found);
    if (diagnostic && !this.#reported.has(identityOf(diagnostic))) this.report([diagnostic]);
  }

  #located(diagnostic: Diagnostic): LocatedDiagnostic | undefined {
    return this.containers?.locate(diagnostic) ?? this.#accepted?.locate(diagnostic);
  }

  report(diagnostics: readonly LocatedDiagnostic[]): void {
    if (this.#asText) {
      process.stderr.write(formatDiagnostics(diagnostics, { color: wantsColor(process.stderr) }));
      return;
    }
    for (const each of inFileOrder(diagnostics)) {
      const fields = {
        place: each.location && describeLocation(each.location),
        object: each.object,
        problem: sentenceOf(each),
      };
      if (isError(each)) this.#log.error('a manifest is wrong', fields);
      else this.#log.warn('a manifest is doubtful', fields);
    }
  }
}

/** `known` gains the indexes that translation used, for the next call. */
function* diagnose(manifests: readonly Manifest[], known = new Set<Index>()): Steps<Diagnostic[]> {
  // Conflicts between routes refuse no edit, and only the running controller knows which claim came first.
  const options = { indexes: known, settlesRoutes: false };
  const { objects, diagnostics, indexes } = yield* translateInSteps(manifests, PROCESS_ENVIRONMENT, options);
  for (const index of indexes) known.add(index);
  const unread = yield* flatMapInSteps(objects, (object) => unreadKindDiagnostics([object]));
  const unrunnable = yield* flatMapInSteps(manifests, (manifest) => checkRunnable([manifest]));
  return [...diagnostics, ...unread, ...unrunnable];
}

function viewOf({ severity, object, message, fix, location }: LocatedDiagnostic): DiagnosticView {
  const { file, line, column } = location ?? {};
  return { severity, object: object ?? file ?? 'the manifests', message, fix, file, line, column };
}

function identityOf({ object, message }: LocatedDiagnostic): string {
  return `${object} ${message}`;
}

export function isStream(path: string): boolean {
  return path === '-' || /^\/(dev|proc)\/(stdin$|(self\/)?fd\/)/.test(path);
}

/**
 * The same files have the same state folder wherever Lull is started, or one that was killed would leave processes that
 * the next starts again. Streams are told apart by the working folder. A state folder that is named after a working
 * folder stays in use, if that is this one or one above the files.
 */
function stateDirOf(paths: readonly string[], sources: readonly string[]): string {
  const namedAfter = (folder: string): string => defaultStateDir('up', [folder, ...sources]);
  if (paths.some(isStream)) return namedAfter(process.cwd());
  return [process.cwd(), ...sources.flatMap(selfAndParents)].map(namedAfter).find(existsSync) ?? namedAfter('');
}

function selfAndParents(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...selfAndParents(dirname(path))];
}

/** Programs run in the folder of the first path, so that a manifest can name the files beside it. */
function baseDirOf([first = '-']: readonly string[]): string {
  const stats = first === '-' ? undefined : statSync(first, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return resolve(first);
  return stats?.isFile() ? dirname(resolve(first)) : process.cwd();
}

function exampleHost(routes: Iterable<Route>): string | undefined {
  for (const { protocol, hosts } of routes) {
    const names =
      protocol === 'http' ? hosts.map(({ name }) => name).filter((name) => name.endsWith('.localhost')) : [];
    if (names.length > 0) return names.toSorted((a, b) => a.length - b.length)[0];
  }
  return undefined;
}
