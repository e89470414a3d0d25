export type RawResult = Record<string, unknown>;

/** Servers written for SOBA speak a pre-release form of 2026-07-28, which the SDK rejects. This fills in the gaps. */
export class Dialect {
  #preRelease = false;

  standardise(method: string, result: RawResult): RawResult {
    if (method === "initialize") {
      return { ...result, serverInfo: { name: "", version: "", ...(result.serverInfo as object) } };
    }
    if (method === "server/discover") {
      const versions = result.protocolVersions ?? (result.protocolVersion ? [result.protocolVersion] : undefined);
      this.#preRelease = result.supportedVersions === undefined && Array.isArray(versions);
      if (!this.#preRelease) return result;
      return { ...completed(result), supportedVersions: versions, capabilities: result.capabilities ?? {} };
    }
    if (!this.#preRelease) return result;
    return /\/(list|read)$/.test(method)
      ? { ttlMs: 0, cacheScope: "private", ...completed(result) }
      : completed(result);
  }
}

function completed(result: RawResult): RawResult {
  return { resultType: "complete", ...result };
}
