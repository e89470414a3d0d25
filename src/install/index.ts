/** The installer that the core is given. Each half is loaded only when a server needs it. */
import type { Installer } from "../gate/ports.js";

export const INSTALLER: Installer = {
  launchOf: async (program, install) => (await import("./launch.js")).launchOf(program, install),
  async imageOf(reference, install) {
    const image = new (await import("./images/server-image.js")).ServerImage(reference, install);
    const pulled = await image.ensure();
    return { root: image.store.rootOf(pulled), settings: pulled.settings };
  },
};
