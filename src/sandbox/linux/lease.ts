/** Whether others have a file open. The kernel grants a lease only if they have not, and counts a mapping too. */
import { errnoOf } from "../../base/errors.js";
import { call } from "./libc.js";

const F_SETSIG = 10;
const F_SETLEASE = 1024;
const F_RDLCK = 0;
const F_WRLCK = 1;
/** The holder of a lease gets a signal when somebody opens the file, and this one does nothing by default. */
const SIGURG = 23;

/** `fd` is open for reading, and must be closed at once, which ends the lease. False where the file system has no leases, or the file is another user's. */
export function isOpenElsewhere(fd: number, purpose: "for writing" | "at all"): boolean {
  try {
    call("fcntl", fd, F_SETSIG, SIGURG);
    call("fcntl", fd, F_SETLEASE, purpose === "for writing" ? F_RDLCK : F_WRLCK);
    return false;
  } catch (error) {
    return errnoOf(error) === "EAGAIN";
  }
}
