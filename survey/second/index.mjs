// The second list: servers that soba-gate knows nothing of. survey/README.md has the rule that chose them.
import apis from "./apis.mjs";
import build from "./build.mjs";
import databases from "./databases.mjs";
import files from "./files.mjs";
import git from "./git.mjs";
import notes from "./notes.mjs";
import web from "./web.mjs";

export default [...files, ...notes, ...git, ...databases, ...build, ...web, ...apis];
