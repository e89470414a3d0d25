import type { jsonSchemaValidator } from "@modelcontextprotocol/client";

/** Compiling a server's schema can block for seconds, and its patterns can backtrack. None is ever run. */
export const NO_VALIDATION: jsonSchemaValidator = {
  getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
};
