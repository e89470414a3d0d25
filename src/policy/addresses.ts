import ipaddr from "ipaddr.js";

/** Whether an IP address is on the public internet. Anything else, or anything unreadable, counts as private. */
export function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const parsed = ipaddr.process(address);
  if (parsed.range() !== "unicast") return false;
  // Only 2000::/3 is allocated for global use; the rest holds forms that embed an IPv4 address.
  return parsed.kind() === "ipv4" || parsed.match(ipaddr.parseCIDR("2000::/3"));
}

export function isAddress(host: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(host) || ipaddr.IPv6.isValid(host);
}

const PRIVATE_SUFFIX = /(^|\.)(localhost|local|internal|lan|home|corp|intranet|localdomain|arpa)$/;

/** Whether a host is local or private on its face, with no lookup. */
export function looksPrivate(host: string): boolean {
  if (isAddress(host)) return !isPublicAddress(host);
  return !host.includes(".") || PRIVATE_SUFFIX.test(host);
}
