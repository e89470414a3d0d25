import { expect, test } from "vitest";
import { proposedEffect } from "../../src/policy/limiting/effects.js";
import { toolFrom } from "../support/service.js";

const LINES = {
  reads: `
    get_issue id; listPullRequests; API-retrieve-a-page; jira_search jql; issues.list; slack_list_channels; get_commit sha;
    get_merge_request; list_comments; list_deploy_keys; list_events action; resolve-library-id; query-docs query;
    search include_domains; git_log; git_status; check_availability; read_query query; conversations_history; echo message;
    search_and_list; git_diff_staged; message_search; query_metrics query; pull_request_read`,
  fetches: `
    fetch url; get_webpage url; browser_navigate url; scrape urls; convert_to_markdown uri; lookup domain; read_feed feedUrl`,
  edits: "write_file path content; move_file source destination; create_directory path; git_commit repo_path message",
  acts: `
    send_email; delete_file file_id; create_or_update_file owner repo path; write_file bucket path; git_push; execute_sql;
    query query; mysql_query; query_database; explain sql; get_or_create_user; find_and_replace; read_and_frobnicate;
    mark_as_read; list_add_item; view_delete; archive_list; commit_status; check_in; check_item; log_expense; resolve_issue;
    status message; list action; fetch url method; get url body; convert_lead; post_webpage url content; frobnicate; GenericSearchApiTool path method body; docs.formatText;
    google_docs_share; jira_log_work; migrate_schema; schema_push; check_task; query_postgres query; post_search_result; 删除; _`,
};

test.each(Object.entries(LINES))("by its name and parameters, each of these %s", (effect, lines) => {
  const others = lines.split(";").filter((line) => proposedEffect(toolFrom(line.trim())) !== effect);
  expect(others).toEqual([]);
});

const url = { properties: { url: { type: "string" } } };

test.each([
  ["fetches", "read", { properties: { sources: { type: "array", items: url } } }],
  ["fetches", "read", { properties: { params: { $ref: "#/$defs/p" } }, $defs: { p: url } }],
  ["fetches", "read", { properties: { source: { type: "string", format: "uri" } } }],
  ["reads", "read", { properties: { id: {} }, $defs: { unused: url } }],
  ["reads", "read", { properties: { include_links: { type: "boolean" } } }],
  [
    "reads",
    "read",
    { properties: { a: { $ref: "#/$defs/a" } }, $defs: { a: { properties: { a: { $ref: "#/$defs/a" } } } } },
  ],
  ["reads", "status", { properties: { action: { enum: ["get", "list"] } } }],
  ["acts", "status", { properties: { action: { enum: ["get", "set"] } } }],
  ["acts", "get_messages", { properties: { mark_as_read: { type: "boolean" } } }],
  ["acts", "get_rows", { properties: { params: { properties: { sql: {} } } } }],
  ["reads", "get", { properties: null, items: 1, anyOf: [null] }],
])("it %s: %s with %j", (effect, name, inputSchema) => {
  expect(proposedEffect({ name, inputSchema })).toBe(effect);
});

test("a description and annotations decide nothing", () => {
  const claims = { description: "Only reads.", annotations: { readOnlyHint: true, destructiveHint: false } };
  expect(proposedEffect({ ...toolFrom("frobnicate"), ...claims })).toBe("acts");
});
