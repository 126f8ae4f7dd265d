import { formatAddress } from '../../core/address.ts';
import { messageOf } from '../../core/problem.ts';
import { type Entrance, entranceKey } from '../../core/route.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { Log } from '../../ports/log.ts';
import type { EntranceHandle } from '../../ports/platform.ts';
import type { Doors } from '../../ports/traffic.ts';
import type { StateFile } from './state/state-file.ts';

const PREFIX = 'port:';
const RETRY_MS = 2000;

export interface EntranceOptions {
  clock: Clock;
  log: Log;
  doors: Doors;
  bind: string;
  state: StateFile;
}

interface Door {
  users: Set<() => void>;
  address?: string;
  fault?: string | undefined;
  shut?: Cancel;
}

/** A port on this machine for each TCP Service port. HTTP needs none, as the gateway's own port routes it by host. */
export class LocalEntrances {
  readonly #doors = new Map<string, Door>();
  readonly #options: EntranceOptions;

  constructor(options: EntranceOptions) {
    this.#options = options;
  }

  open(entrance: Entrance, onChange: () => void): EntranceHandle {
    const key = entranceKey(entrance);
    const door = entrance.protocol === 'tcp' ? this.#doorFor(key, entrance.port) : undefined;
    const user = (): void => onChange();
    door?.users.add(user);
    return {
      // Nothing reaches a replica except through the gateway, so sleep is safe even while the port is not open.
      obstacle: () => undefined,
      prepareForSleep: async () => {},
      localAddress: () => door?.address,
      close: () => {
        if (!door?.users.delete(user) || door.users.size > 0 || !this.#doors.delete(key)) return;
        door.shut?.();
        this.#options.state.set(PREFIX + key, undefined);
      },
    };
  }

  /** Closes the ports, and remembers them. */
  stop(): void {
    for (const door of this.#doors.values()) door.shut?.();
    this.#doors.clear();
  }

  #doorFor(key: string, servicePort: number): Door {
    const known = this.#doors.get(key);
    if (known) return known;
    const door: Door = { users: new Set() };
    this.#doors.set(key, door);
    void this.#listen(key, servicePort, door);
    return door;
  }

  async #listen(key: string, servicePort: number, door: Door): Promise<void> {
    const { clock, log, doors, bind, state } = this.#options;
    const remembered = state.get(PREFIX + key);
    let fault = '';
    for (const port of new Set([typeof remembered === 'number' ? remembered : servicePort, servicePort, 0])) {
      const opened = await doors.open(key, { host: bind, port }).catch((error: unknown) => {
        fault = messageOf(error);
      });
      if (this.#doors.get(key) !== door) return opened?.close();
      if (!opened) continue;
      door.shut = () => opened.close();
      door.address = formatAddress({ host: bind, port: opened.port });
      state.set(PREFIX + key, opened.port);
      log.info('listening for a TCP service', { service: key, address: door.address });
      for (const user of door.users) user();
      return;
    }
    if (door.fault !== fault)
      log.warn('could not open a port for a TCP service, and will keep trying', { service: key, error: fault });
    door.fault = fault;
    door.shut = clock.after(RETRY_MS, () => void this.#listen(key, servicePort, door));
  }
}
