import type { InterceptedPort } from '../../../core/model/route.ts';
import type { Blocker, Interception } from '../../../ports/platform.ts';

/** What a claim needs of its Service's reconciler. */
interface Service {
  readonly blocker: Blocker | undefined;
  prepareForSleep(): Promise<void>;
}

/** One route's wish to have the gateway in the path of a Service port. */
export class PortClaim implements Interception {
  readonly servicePort: InterceptedPort;
  readonly onChange: () => void;
  readonly #service: Service;
  readonly #release: (claim: PortClaim) => void;

  constructor(
    servicePort: InterceptedPort,
    service: Service,
    onChange: () => void,
    release: (claim: PortClaim) => void,
  ) {
    this.servicePort = servicePort;
    this.onChange = onChange;
    this.#service = service;
    this.#release = release;
  }

  blocker(): Blocker | undefined {
    return this.#service.blocker;
  }

  prepareForSleep(): Promise<void> {
    return this.#service.prepareForSleep();
  }

  localAddress(): undefined {
    return undefined;
  }

  close(): void {
    this.#release(this);
  }
}
