import type { Group } from "./define.js";

export const use: Group = (command) => {
  command(
    "serve [id...]",
    "offer the tools to an MCP host over stdio",
    () => import("../commands/use/serve.js"),
    "serveHost",
  )
    .option("--host-asks", "leave call prompts to the host")
    .option("--bare-names", "for one server: leave prefixing to the host");
  command(
    "tools [id...]",
    "start servers and list their tools",
    () => import("../commands/use/tools.js"),
    "tools",
  ).option("--full", "print all that each server tells the model");
  command("call <id> <tool> [key=value...]", "call one tool", () => import("../commands/use/call.js"), "call")
    .option("--args <json>", "arguments as a JSON object")
    .option("--dry-run", "print the decision, and send nothing")
    .option("-y, --yes", "answer this call's prompt, and no other");
  const browse = () => import("../commands/use/browse.js");
  command("resources [id...]", "start servers and list their resources", browse, "resources");
  command("read <id> <uri>", "read one resource", browse, "read").option("-y, --yes", "answer this read's prompt");
  command("prompts [id...]", "start servers and list their prompts", browse, "prompts");
  command("prompt <id> <name> [key=value...]", "get one prompt", browse, "prompt")
    .option("--args <json>", "arguments as a JSON object")
    .option("-y, --yes", "answer this request's prompt");
  command("shell", "a prompt for /mcp commands and calls", () => import("../commands/use/shell.js"), "shell");
};
