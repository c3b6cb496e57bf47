// Preloaded into the suite, whose servers would otherwise listen on every interface. Giving `listen` a host would
// make it bind later, and the suite reads the port at once; so the step inside it that binds is given the address.
import { Server } from 'node:net';

const { _listen2: bind } = Server.prototype;
if (!bind) throw new Error('This Node has no net.Server#_listen2, so the suite cannot be kept on loopback.');

Server.prototype._listen2 = function bindLoopback(address, port, family, ...rest) {
  return bind.call(this, address ?? '127.0.0.1', port, family, ...rest);
};
