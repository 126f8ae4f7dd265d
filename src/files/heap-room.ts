import { getHeapStatistics } from 'node:v8';

/** For each value of the densest YAML: while its document is parsed and a place in it is found, and for good. */
const PASSING_BYTES = 300;
const KEPT_BYTES = 60;
/** Every value but the first follows one of these. */
const MARKS = new Set([...',:-?[{'].map((mark) => mark.charCodeAt(0)));

/** The half of the heap that manifests may fill. Running out of heap would end Lull, so this is asked before parsing. */
export class HeapRoom {
  #bytes = getHeapStatistics().heap_size_limit / 2;

  /** How many more values can be kept. */
  get values(): number {
    return Math.floor(this.#bytes / KEPT_BYTES);
  }

  /** Makes room for a document, or says that there is none. */
  admit(text: string): boolean {
    let marks = 0;
    for (let at = 0; at < text.length; at++) if (MARKS.has(text.charCodeAt(at))) marks++;
    if (marks * PASSING_BYTES > this.#bytes) return false;
    this.keep(marks);
    return true;
  }

  keep(values: number): void {
    this.#bytes -= values * KEPT_BYTES;
  }
}
