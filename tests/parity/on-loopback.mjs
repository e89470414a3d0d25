// Loaded before a published server that would listen on every interface. It gets a free loopback port, told by IPC.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (_port, onListening) {
  // On a busy machine, a client can be too late to see that an idle connection was closed.
  this.keepAliveTimeout = 0;
  this.once("listening", () => process.send(this.address()));
  return listen.call(this, 0, "127.0.0.1", onListening);
};
process.on("disconnect", () => process.exit());
