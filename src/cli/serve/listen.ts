import { type Address, formatAddress } from '../../core/address.ts';
import { EXIT, Exit } from '../exit.ts';

/** Puts a failure to listen in plain words. `flag` is what sets the address. */
export async function listening<T>(address: Address, flag: string, listen: () => Promise<T>): Promise<T> {
  try {
    return await listen();
  } catch (error) {
    const why = {
      EADDRINUSE: 'something else is listening there',
      EACCES: 'this user may not use that port',
      EADDRNOTAVAIL: 'this machine does not have that address',
      ENOTFOUND: 'that name is not known',
      EAI_AGAIN: 'that name is not known',
    }[String((error as NodeJS.ErrnoException).code)];
    if (!why) throw error;
    throw new Exit(EXIT.failed, `cannot listen on ${formatAddress(address)}: ${why}`, `Choose another with ${flag}.`);
  }
}
