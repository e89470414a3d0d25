import type { Scenario } from "../scenario.js";
import { bounds } from "./bounds.js";
import { confinement } from "./confinement.js";
import { decisions } from "./decisions.js";
import { limiting } from "./limiting.js";
import { operations } from "./operations.js";
import { project } from "./project.js";
import { records } from "./records.js";

export const scenarios: readonly Scenario[] = [
  ...decisions,
  ...confinement,
  ...project,
  ...limiting,
  ...records,
  ...bounds,
  ...operations,
];
