// The fields that say how to read an uploaded dataset, and the job that they start.

import { post, upload } from "../api.js";
import { text, tick, unit } from "../forms.js";

export const tableFields = () => [
  text("Columns", "columns", { placeholder: "hardness_n=Fmax", hint: "For unusual headers; separate with ;" }),
  text("Group by", "group", { hint: "A column whose groups are never split" }),
  tick("Leave out bad rows", "skip_bad_rows"),
];

export const exportFields = () => [
  text("Specimen", "specimen", { hint: "The manifest's column to split by" }),
  unit("Time unit", "time", "s", "ms", "min"),
  unit("Force unit", "force", "N", "mN", "kN", "gf", "kgf", "lbf"),
  unit("Travel unit", "travel", "mm", "um", "cm", "m", "in"),
];

export async function startJob({ file, columns, group, skip_bad_rows, features, response, specimen, time, force, travel, budget, ...spec }) {
  const pairs = list(columns, ";").map((each) => list(each.replace("=", "\n"), "\n"));
  if (pairs.some((pair) => pair.length !== 2)) throw new Error("Write each of “Columns” as NAME_UNIT=HEADER, such as hardness_n=Fmax.");
  const job = await post("/jobs", {
    ...spec,
    ...(await upload("/datasets", { file })),
    table: { columns: Object.fromEntries(pairs), features: list(features, ","), group, response, skip_bad_rows },
    exports: { specimen, units: { time, force, travel } },
    search: { budget },
  });
  location.hash = `#/job/${job.job_id}`;
}

const list = (text = "", separator) => text.split(separator).map((each) => each.trim()).filter(Boolean);
