/** `soba-gate/testing`: a security regression kit for MCP hosts. It needs no particular test runner. */
export { type Canary, createCanary } from "./canary.js";
export { gatewayHost, plainSdkHost, type StdioHostOptions, stdioHost } from "./hosts.js";
export type { Guarantee, Host, HostSession, HostSetup, Scenario } from "./scenario.js";
export { scenarios } from "./scenarios/index.js";
export { MISBEHAVIOURS, type Misbehaviour } from "./server/misbehaviours.js";
export { type HttpServer, misbehavingStdioServer, startMisbehavingHttpServer } from "./servers.js";
