import type { ApiObject } from '../../core/model/objects.ts';
import { RELEASED } from '../../core/model/released.ts';
import { isReadable } from '../shared/targets.ts';
import { textAt } from '../shared/values.ts';

export const RELEASED_PATH = ['metadata', 'annotations', RELEASED];

/** An uninstall also puts it on the Service of a Knative Route. */
export function hasReleasedMark(object: ApiObject): boolean {
  return textAt(object, RELEASED_PATH) === 'true';
}

export function isReleased(object: ApiObject): boolean {
  return hasReleasedMark(object) && isReadable(object);
}
