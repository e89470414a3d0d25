// One row's work, and the check on it. It is the same for the server itself and for `soba-gate serve`.
import { existsSync, readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { PROJECT, PROOF, pathOf } from "./user.mjs";

/** Long enough for npx to install first. */
const PATIENCE = { timeout: 600_000 };

/** Gives why the work failed, or undefined. All that the server says goes to `log`. */
export async function failureOf({ calls, answer = new RegExp(PROOF), leaves }, launch, log) {
  const transport = new StdioClientTransport({ ...launch, cwd: PROJECT, stderr: "pipe" });
  transport.stderr.setEncoding("utf8").on("data", log);
  const client = new Client({ name: "survey", version: "1.0.0" });
  try {
    await client.connect(transport, PATIENCE);
    await client.listTools({}, PATIENCE);
    let said = "";
    for (const [name, args = {}] of calls) {
      const result = await client.callTool({ name, arguments: args }, undefined, PATIENCE);
      said = result.content.map((block) => block.text ?? block.resource?.text ?? block.mimeType).join("\n");
      log(`${name}: ${said}`);
      if (result.isError) return `${name} failed: ${said}`;
    }
    if (!answer.test(said)) return `wrong answer: ${said}`;
    return leaves && missing(leaves(said));
  } catch (error) {
    log(error.message);
    return error.message;
  } finally {
    await client.close();
  }
}

/** The user must be able to open the file that the work leaves, and find the text in it. */
function missing([name = "the file", text]) {
  const path = pathOf(name);
  return existsSync(path) && readFileSync(path, "latin1").includes(text) ? undefined : `${name} lacks "${text}"`;
}
