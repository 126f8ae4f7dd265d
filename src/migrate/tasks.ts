import type { Lookup } from '../core/model/dialect.ts';
import { type ApiObject, describeRef, kindOf, refOf } from '../core/model/objects.ts';
import { RELEASED } from '../core/model/released.ts';
import { targetOf } from '../manifests/dialects/keda/kinds.ts';
import { CORE_SERVICE, SERVICE as KNATIVE_SERVICE } from '../manifests/dialects/knative/kinds.ts';
import { hasReleasedMark, isReleased } from '../manifests/settings/released.ts';
import { servicesSelecting } from '../manifests/shared/services.ts';
import type { Translated } from '../manifests/translate-all.ts';
import * as keda from './keda/adopt.ts';
import { retireKedaStep } from './keda/retire.ts';
import * as osiris from './osiris/adopt.ts';
import type { MigrationTask } from './runner.ts';
import type { Named } from './scope.ts';
import { act, done, type MigrationStep } from './step.ts';

/** A task for one object, with the names by which a command line may ask for it. */
export interface ObjectTask extends MigrationTask {
  names: Named[];
}

function taskFor(
  first: ApiObject,
  otherNames: readonly (Named | undefined)[],
  next: (object: ApiObject, snapshot: Translated) => MigrationStep,
): ObjectTask {
  const { namespace, name, uid } = first.metadata;
  return {
    subject: describeRef(refOf(first)),
    names: [refOf(first), ...otherNames.filter((each) => each !== undefined)],
    next(snapshot) {
      const object = snapshot.lookup.get(kindOf(first), namespace, name);
      return object?.metadata.uid === uid ? next(object, snapshot) : done('It has been deleted');
    },
  };
}

export function kedaTasks(
  snapshot: Translated,
  next: (object: ApiObject, snapshot: Translated) => MigrationStep,
  only: (object: ApiObject, lookup: Lookup) => boolean = () => true,
): ObjectTask[] {
  return keda
    .adoptableFromKeda(snapshot)
    .filter((object) => only(object, snapshot.lookup))
    .map((object) => taskFor(object, [targetOf(object)], next));
}

export const RETIRE_KEDA: MigrationTask = { subject: 'KEDA', next: retireKedaStep };

export function osirisTasks({ objects }: Translated): ObjectTask[] {
  return objects
    .filter(osiris.isAdoptable)
    .map((service) => taskFor(service, [osiris.workloadNamedBy(service)], osiris.adoptOsirisStep));
}

/** For each workload or Service that `lull release` has marked, a task that takes the mark off. */
export function unmarkTasks({ objects, lookup }: Translated): ObjectTask[] {
  const next = (object: ApiObject): MigrationStep => {
    const merge = { metadata: { annotations: { [RELEASED]: null } } };
    return hasReleasedMark(object) ? act(`Remove ${RELEASED}`, [{ object: refOf(object), merge }]) : done();
  };
  const marked = objects.filter((each) => isReleased(each) || (kindOf(each) === CORE_SERVICE && hasReleasedMark(each)));
  return marked.map((each) => taskFor(each, servicesSelecting(each, lookup).map(refOf), next));
}

export function knativeServices({ objects }: Translated): Named[] {
  return objects.filter((object) => kindOf(object) === KNATIVE_SERVICE).map(refOf);
}
