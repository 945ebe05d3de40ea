import { get, post, reworded, session } from "../api.js";
import { chart, dots, line } from "../chart.js";
import { h } from "../dom.js";
import { moment, percent, precise, words } from "../format.js";
import { action, badge, card, confirmed, failure, figures, heading, message, region, table } from "../widgets.js";

export const KINDS = {
  hardness: "Train hardness",
  "tune-rbf": "Tune hardness (RBF)",
  "tune-bp": "Score a tuned BP network",
  "tune-forest": "Score a tuned forest",
  "tune-colour": "Tune a colour network",
  vision: "Train a detector",
  relaxation: "Train a forecaster",
  "tune-relaxation": "Tune a forecaster",
};

// What each kind of model is judged by.
const MEASURES = {
  hardness: ["RMSE, N", "Limits too high, or the stated risk if more"],
  vision: ["1 − mAP50", "Unripe fruit called ripe"],
  relaxation: ["MAPE, %", "Force under the interval"],
  colour: ["RMSE"],
};

const SCORES = {
  rows: "Rows",
  cv_rmse_n: "Cross-validated RMSE, N",
  cv_mape_percent: "Cross-validated MAPE, %",
  test_rows: "Rows held out",
  test_rmse_n: "Held-out RMSE, N",
  test_rmse: "Held-out RMSE",
  bound_factor: "Lower bound / hardness",
};

export const isOpen = (job) => ["queued", "running"].includes(job.state);
export const jobTitle = (job) => (job.kind === "review" ? `${job.compare_only ? "Compare" : "Promote"} ${job.candidate}` : `${KINDS[job.kind]}: ${job.name}`);
export const modelLink = (ref, label = ref) => h("a", { href: `#/model/${ref.replace("@", "/")}` }, h("code", label));

export function jobPage(_, id) {
  async function load() {
    const job = await get(`/jobs/${id}`);
    return { job, inUse: job.model && (await get(`/models/${job.model.replace("@", "/")}`)).active };
  }
  const page = region(load, ({ job, inUse }) => draw(job, inUse, () => page.reload()), ({ job }) => isOpen(job) && 700);
  return page;
}

function draw(job, inUse, changed) {
  const cancel = () => post(`/jobs/${job.job_id}/cancel`).then(changed);
  const scores = Object.entries(SCORES).filter(([name]) => name in job.metrics && job.kind !== "review");
  const skipped = (job.kind !== "review" && job.metrics.skipped_rows) || [];
  return [
    heading(jobTitle(job), badge(job.state)),
    h("p.soft", `Started ${moment(job.submitted_at)} · `, h("code", job.job_id)),
    isOpen(job) &&
      card(
        job.state === "queued" ? "Waiting for a worker" : `${percent(job.progress)} done`,
        h("progress", { value: job.progress || null, "aria-label": "Progress" }),
        h("div.row", session.may("TunerService/CancelJob") && action("Cancel", cancel), h("small", "It goes on if you leave this page.")),
      ),
    job.error && failure({ message: reworded(job.error) }),
    job.model && verdict(job, inUse),
    scores.length > 0 && figures("tiles", ...scores.map(([name, label]) => [label, precise(job.metrics[name])])),
    job.kind !== "review" && job.metrics.candidates && card("How it was chosen", h("p", job.metrics.why), candidates(job.metrics.candidates)),
    job.kind !== "review" && job.metrics.notes?.length > 0 && message("warn", job.metrics.notes.join("\n")),
    skipped.length > 0 && message("warn", ["Left out:", ...skipped.map((row) => `line ${row.line}: ${row.problem}`)].join("\n")),
    job.trials.some((trial) => trial.loss != null) && card("Trials", trials(job)),
  ];
}

function verdict({ job_id, model, comparison, note, active }, inUse) {
  async function promote() {
    const effect = h("p", `It is judged once more, and then replaces ${comparison.active_model} for every robot that uses that name.`);
    if (await confirmed(`Promote ${model}?`, "Promote", effect)) location.hash = `#/job/${(await post(`/jobs/${job_id}/promote`)).job_id}`;
  }
  const [error, unsafe] = MEASURES[model.split("/")[0]];
  const rows = comparison && [
    [error, precise(comparison.candidate_error), precise(comparison.active_error)],
    ...(unsafe ? [[unsafe, percent(comparison.candidate_unsafe), percent(comparison.active_unsafe)]] : []),
  ];
  const unrivalled = `There is no other version in use to compare it with. A robot uses it only if its crop file or its plan names “${model.split(/[/@]/)[1]}”.`;
  return card(
    null,
    h("div.heading", h("h2", modelLink(model)), badge(inUse ? "in_use" : "not_in_use")),
    active === inUse && message(active || comparison?.passed ? "good" : "warn", active && !comparison ? unrivalled : reworded(note)),
    rows && table(rows, ["On data that neither learned from", (row) => row[0]], ["This version", (row) => row[1], "number"], [comparison.active_model, (row) => row[2], "number"]),
    comparison?.passed && !inUse && session.may("TunerService/SubmitJob") && h("div.row", action("Promote", promote, "primary")),
  );
}

const candidates = (scores) =>
  table(
    Object.entries(scores),
    ["Cross-validated", ([name]) => h("code", name === "mean" ? "geometric mean" : name)],
    ["RMSE, N", ([, each]) => precise(each.rmse_n), "number"],
    ["MAPE, %", ([, each]) => precise(each.mape_percent), "number"],
  );

function trials({ trials, best }) {
  const points = trials.filter((trial) => trial.loss != null).map((trial) => [trial.number + 1, trial.loss]);
  let least = Infinity;
  return [
    chart(
      { title: "The loss of each trial", x: "Trial", y: "Loss", height: 300, fromZero: false },
      line("Best so far", "forecast", points.map(([number, loss]) => [number, (least = Math.min(least, loss))])),
      dots("Trial", "ink", points),
    ),
    best && figures("facts", ...Object.entries(best.settings).sort().map(([name, value]) => [`Best ${words(name).toLowerCase()}`, precise(value)])),
  ];
}
