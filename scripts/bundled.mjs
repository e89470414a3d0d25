// `import text from "./program.js?bundled"` gives that program as one script. The build and the tests both use this.
import { dirname, resolve } from "node:path";
import { buildSync } from "esbuild";

const SUFFIX = /\.js\?bundled$/;

function scriptOf(source) {
  const options = { bundle: true, format: "cjs", platform: "node", target: "node20.19", minify: true, write: false };
  // Such a program is handed koffi, and never looks for a package.
  const define = { "import.meta.url": "undefined" };
  return buildSync({ ...options, define, entryPoints: [source] }).outputFiles[0].text;
}

const sourceOf = (path, importer) => resolve(dirname(importer), path.replace(SUFFIX, ".ts"));

export const bundledForEsbuild = {
  name: "bundled",
  setup(plugin) {
    plugin.onResolve({ filter: SUFFIX }, ({ path, importer }) => ({
      path: path.replace(/^.*\/|\.js.*$/g, ""),
      namespace: "bundled",
      pluginData: sourceOf(path, importer),
    }));
    plugin.onLoad({ filter: /^/, namespace: "bundled" }, ({ pluginData }) => ({
      contents: scriptOf(pluginData),
      loader: "text",
    }));
  },
};

const VIRTUAL = "\0bundled:";

export const bundledForVite = {
  name: "bundled",
  enforce: "pre",
  resolveId: (path, importer) => (SUFFIX.test(path) ? VIRTUAL + sourceOf(path, importer) : undefined),
  load: (id) =>
    id.startsWith(VIRTUAL) ? `export default ${JSON.stringify(scriptOf(id.slice(VIRTUAL.length)))};` : undefined,
};
