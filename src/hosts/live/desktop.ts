/**
 * A prompt as a desktop notification with buttons, over the session bus, which no sandbox can reach. A click on its
 * body allows nothing, and no answer given here outlasts the session.
 */

import dbus, { type Message, type MessageBus } from "dbus-native";
import { untilAborted } from "../../base/abort.js";
import type { Answer, PromptRequest } from "../../gate/api.js";
import { printableLine } from "../../redact/printable.js";
import { offeringOf } from "../choices.js";

const SERVICE = "org.freedesktop.Notifications";
const BUS = "org.freedesktop.DBus";
const PATH = "/org/freedesktop/Notifications";
const WAIT_MS = 2 * 60_000;
const REPLY_MS = 10_000;
const CRITICAL = 2;
/** Why a notification was closed. Any other reason means that nobody answered. */
const DISMISSED = 2;

/** Undefined if there is no daemon that has buttons, or nobody answers. `origin` says who asks. */
export async function askOnDesktop(
  address: string,
  request: PromptRequest,
  origin: string,
  closing: AbortSignal,
): Promise<Answer | undefined> {
  if (request.signal.aborted || closing.aborted) return undefined;
  // The library does not undo the percent escapes of an address.
  const bus = dbus.sessionBus({ busAddress: decodeURIComponent(address), timeout: REPLY_MS });
  const ended = new AbortController();
  const end = (): void => ended.abort();
  bus.connection.on("error", end).on("close", end);
  const timer = setTimeout(end, WAIT_MS);
  for (const signal of [request.signal, closing]) signal.addEventListener("abort", end, { signal: ended.signal });
  try {
    return await notify(bus, request, origin, ended.signal);
  } finally {
    clearTimeout(timer);
    end();
    bus.connection.stream.destroy();
  }
}

async function notify(
  bus: MessageBus,
  request: PromptRequest,
  origin: string,
  signal: AbortSignal,
): Promise<Answer | undefined> {
  const call = <T>(member: string, signature?: string, body?: unknown[]): Promise<T> =>
    Promise.resolve(bus.invoke<T>({ destination: SERVICE, path: PATH, interface: SERVICE, member, signature, body }));
  const capabilities = await untilAborted(call<string[]>("GetCapabilities"), signal);
  if (!capabilities?.includes("actions")) return undefined;
  const daemon = await bus.invokeDbus<string>({ member: "GetNameOwner", signature: "s", body: [SERVICE] });
  await bus.addMatch(`type='signal',sender='${daemon}',interface='${SERVICE}'`);
  await bus.addMatch(`type='signal',sender='${BUS}',member='NameOwnerChanged',arg0='${daemon}'`);

  const buttons = buttonsFor(request);
  const text = `${request.text}\nFrom    ${printableLine(origin)}`;
  const body = capabilities.includes("body-markup") ? withoutMarkup(text) : text;
  const hints = [["urgency", ["y", CRITICAL]]];
  const fields = ["soba-gate", 0, "dialog-question", request.title, body, buttons.flat(), hints, 0];
  const shown = call<number>("Notify", "susssasa{sv}i", fields);
  const answered = new Promise<Answer | undefined>((resolve) => {
    // Any program on the bus can send us a signal, so only the daemon's count.
    bus.connection.on("message", async ({ sender, interface: name, member, body: [about, detail] = [] }: Message) => {
      if (sender === BUS && member === "NameOwnerChanged") resolve(undefined);
      if (sender !== daemon || name !== SERVICE || about !== (await shown.catch(() => undefined))) return;
      if (member === "ActionInvoked") resolve(buttons.find(([answer]) => answer === detail)?.[0] ?? "deny");
      if (member === "NotificationClosed") resolve(detail === DISMISSED ? "deny" : undefined);
    });
  });
  const id = await shown;
  const answer = await untilAborted(answered, signal);
  // Some daemons leave it on the screen. One that has closed it already may answer with an error.
  if (bus.connection.state === "connected") await call("CloseNotification", "u", [id]).catch(() => {});
  return answer;
}

/** GNOME shows only three. To dismiss the notification denies too. */
function buttonsFor(request: PromptRequest): (readonly [Answer, string])[] {
  const { subject = "this", recipient } = offeringOf(request);
  return [
    ["once", "Allow once"],
    ...(recipient ? [["recipient", "Allow this recipient for the session"] as const] : []),
    ["session", `Allow ${subject} for the session`],
    ["deny", "Deny"],
  ];
}

function withoutMarkup(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
