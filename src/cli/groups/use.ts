import type { Group } from "./define.js";

export const use: Group = (command) => {
  command(
    "serve [id...]",
    "offer the servers to an agent over stdio",
    () => import("../commands/use/serve.js"),
    "serveHost",
  )
    .option("--host-asks", "let the agent confirm tool calls instead of soba-gate")
    .option("--bare-names", "for one server: keep its own tool names, with no prefix");
  command(
    "tools [id...]",
    "start servers and list their tools",
    () => import("../commands/use/tools.js"),
    "tools",
  ).option("--full", "print every description that the model would see");
  command("call <id> <tool> [key=value...]", "call one tool", () => import("../commands/use/call.js"), "call")
    .option("--args <json>", "arguments as a JSON object")
    .option("--dry-run", "show whether the call would be allowed, and do not make it")
    .option("-y, --yes", "confirm this call without asking");
  const browse = () => import("../commands/use/browse.js");
  command("resources [id...]", "start servers and list their resources", browse, "resources");
  command("read <id> <uri>", "read one resource", browse, "read").option(
    "-y, --yes",
    "confirm this read without asking",
  );
  command("prompts [id...]", "start servers and list their prompt templates", browse, "prompts");
  command("prompt <id> <name> [key=value...]", "get one of a server's prompt templates", browse, "prompt")
    .option("--args <json>", "arguments as a JSON object")
    .option("-y, --yes", "confirm this request without asking");
  command("shell", "call tools interactively", () => import("../commands/use/shell.js"), "shell");
};
