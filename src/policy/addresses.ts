import ipaddr from "ipaddr.js";

/** Whether an IP address is on the public internet. Anything else, or anything unreadable, counts as private. */
function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const parsed = ipaddr.process(address);
  if (parsed.range() !== "unicast") return false;
  // Only 2000::/3 is allocated for global use; the rest holds forms that embed an IPv4 address.
  return parsed.kind() === "ipv4" || parsed.match(ipaddr.parseCIDR("2000::/3"));
}

export function isAddress(host: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(host) || ipaddr.IPv6.isValid(host);
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || (isAddress(host) && ipaddr.process(host).range() === "loopback");
}

export type Zone = "public" | "loopback" | "private" | "link-local";

/** Where an address is, or where a name seems to be. */
export function zoneOf(host: string): Zone {
  if (isLoopback(host)) return "loopback";
  if (!looksPrivate(host) || isPlaceholderAddress(host)) return "public";
  const range = isAddress(host) ? ipaddr.process(host).range() : "private";
  return ["private", "uniqueLocal", "carrierGradeNat"].includes(range) ? "private" : "link-local";
}

/** Ranges that lead to no machine. VPNs and transparent proxies answer DNS with them, and then carry the connection. */
const PLACEHOLDER_RANGES = ["198.18.0.0/15", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"];

function isPlaceholderAddress(address: string): boolean {
  if (!ipaddr.IPv4.isValidFourPartDecimal(address)) return false;
  return PLACEHOLDER_RANGES.some((range) => ipaddr.IPv4.parse(address).match(ipaddr.IPv4.parseCIDR(range)));
}

const PRIVATE_SUFFIX = /(^|\.)(localhost|local|internal|lan|home|corp|intranet|localdomain|arpa)$/;

/** Whether a host is local or private on its face, with no lookup. */
export function looksPrivate(host: string): boolean {
  if (isAddress(host)) return !isPublicAddress(host);
  return !host.includes(".") || PRIVATE_SUFFIX.test(host);
}
