import { get, post, session } from "../api.js";
import { chart, dots, line } from "../chart.js";
import { h } from "../dom.js";
import { count, dated, listed, moment, percent, precise, sentence, words } from "../format.js";
import { names, text } from "../forms.js";
import { live } from "../live.js";
import { action, badge, card, confirmed, failure, figures, heading, message, next, notify, table } from "../widgets.js";
import { reworded } from "../wording.js";
import { effects, objections, overrideField } from "./effects.js";
import { modelKind, readingFields } from "./reading.js";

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

// What each kind of model is judged by. A detector's job has counts instead, unless it was stored without them.
const MEASURES = {
  hardness: ["RMSE, N", "Limits too high before a pick's own margins, or the stated risk if more"],
  vision: ["Share of ripe fruit not offered, with offers on no fruit counted too", "Offers on unripe or damaged fruit, or 8 % if more"],
  relaxation: ["MAPE, %", "Force under the interval"],
  colour: ["RMSE"],
};

const OFFER_COUNTS = [
  ["Ripe fruit offered", "ripe_offered", "ripe"],
  ["Offers on unripe fruit", "on_unripe", "offers"],
  ["Offers on damaged fruit", "on_damaged", "offers"],
  ["Offers where no fruit is labelled", "on_unlabelled", "offers"],
];

const SCORES = {
  rows: "Rows",
  cv_rmse_n: "Cross-validated RMSE, N",
  cv_mape_percent: "Cross-validated MAPE, %",
  test_rows: "Rows held out",
  test_rmse_n: "Held-out RMSE, N",
  test_rmse: "Held-out RMSE",
  bound_factor: "Lower bound / hardness",
  map50: "mAP50",
  mape_percent: "Held-out MAPE, %",
  coverage_percent: "Inside the 90 % interval, %",
};

/** A job that ran to its end is known by what has become of its model, and `version` says how that stands now. */
export function outcome(job, version) {
  if (!job.verdict || !version) return job.verdict ? "ended" : job.state;
  if (version.on_trial) return "canary";
  if (version.active) return version.used_by.length || job.model.startsWith("colour/") ? "promoted" : "no_robot_uses_it";
  const past = { promoted: "no_longer_in_use", canary: "trial_ended" }[job.verdict];
  if (past) return past;
  if (version.active_version !== job.replacing) return "outdated";
  return { passed: "may_be_promoted", refused: "not_promoted" }[job.verdict] ?? job.verdict;
}

export const described = ({ stored_at, data, score }) => [stored_at ? dated(stored_at) : "Shipped", data, score].filter(Boolean).join(" · ");

/** "In use" means that plans use it. */
export const usage = ({ active, used_by, on_trial }) => badge(on_trial ? "canary" : used_by.length ? "in_use" : active ? "no_robot_uses_it" : "not_in_use");
export const users = ({ used_by }) => used_by.length > 0 && `Used by ${listed(used_by)}`;

export const started = ({ job_id }) => next(`#/job/${job_id}`, "The job has started.");
export const isOpen = (job) => ["queued", "running"].includes(job.state);
/** A forecaster's scores are those after its training. */
export const scoresOf = ({ kind, metrics }) => (kind === "review" ? {} : { ...metrics, ...metrics.after });
const kindOf = (job) => (job.kind === "review" ? job.candidate.split("/")[0] : modelKind(job.kind));
export const jobTitle = (job) => (job.kind === "review" ? `${job.compare_only ? "Compare" : "Promote"} ${job.candidate}` : `${KINDS[job.kind]}: ${job.name}`);
export const modelLink = (ref, label = ref) => h("a", { href: `#/model/${ref.replace("@", "/")}` }, h("code", label));

export function jobPage(_, id) {
  async function load() {
    const job = await get(`/jobs/${id}`);
    return { job, version: job.model && (await get(`/models/${job.model.replace("@", "/")}`)) };
  }
  const page = live(load, ({ job, version }) => draw(job, version, page.reload), { everyMs: 1000 });
  return page;
}

function draw(job, version, changed) {
  async function cancel() {
    const { state } = await post(`/jobs/${job.job_id}/cancel`);
    if (state !== "cancelled") notify("warn", "The job had ended already, so it was not cancelled.");
    await changed();
  }
  const scores = Object.entries(SCORES).filter(([name]) => scoresOf(job)[name] != null);
  const tiles = [...detectorTiles(job), ...scores.map(([name, label]) => [label, precise(scoresOf(job)[name])])];
  const skipped = (job.kind !== "review" && job.metrics.skipped_rows) || [];
  return [
    heading(jobTitle(job), badge(outcome(job, version))),
    h("p.soft", `Started ${moment(job.submitted_at)} · `, job.data_name && `${job.data_name} · `, h("code", job.job_id)),
    job.credit && h("p.soft", sentence(job.credit)),
    isOpen(job) &&
      card(
        job.state === "queued" ? "Waiting for a worker" : `${percent(job.progress)} done`,
        h("progress", { value: job.progress || null, "aria-label": "Progress" }),
        h("div.row", session.may("TunerService/CancelJob") && action("Cancel", cancel), h("small", "It goes on if you leave this page.")),
      ),
    job.error && failure({ message: reworded(job.error, h("div", readingFields(kindOf(job), job.kind !== "review"))) }),
    job.model && verdict(job, version),
    tiles.length > 0 && figures("tiles", ...tiles),
    job.kind !== "review" && job.metrics.candidates && card("How it was chosen", h("p", job.metrics.why), candidates(job.metrics.candidates)),
    job.kind !== "review" && job.metrics.touch?.why && h("p.soft", job.metrics.touch.why),
    job.kind !== "review" && job.metrics.notes?.length > 0 && message("warn", job.metrics.notes.join("\n")),
    skipped.length > 0 && message("warn", ["Left out:", ...skipped.map((row) => `line ${row.line}: ${row.problem}`)].join("\n")),
    job.trials.some((trial) => trial.loss != null) && card("Trials", trials(job)),
  ];
}

function scoreRows(comparison, model) {
  const [error, unsafe] = MEASURES[model.split("/")[0]];
  return [
    [error, precise(comparison.candidate_error), precise(comparison.active_error)],
    ...(unsafe ? [[unsafe, percent(comparison.candidate_unsafe), percent(comparison.active_unsafe)]] : []),
  ];
}

const countRows = ({ candidate_counts: candidate, active_counts: active }) =>
  OFFER_COUNTS.map(([label, part, whole]) => [label, ...[candidate, active].map((each) => `${count(each[part])} of ${count(each[whole])}`)]);

/** With no other detector to set it beside, its own scores are all that there is to show. */
const detectorTiles = ({ metrics, comparison }) =>
  metrics.ripe_offered == null || comparison?.candidate_counts
    ? []
    : [
        ["Ripe fruit offered", percent(metrics.ripe_offered), `of those from ${metrics.from_px} px`],
        ["Offers on unripe fruit", percent(metrics.offers_on_unripe), `of ${count(metrics.offers)}`],
      ];

function verdict(job, version) {
  const { model, comparison } = job;
  const note = reworded(job.note.replace(/ For \S.*(?:%|try it on)\.$/, "")); // the table of effects says that
  const rows = comparison && (comparison.candidate_counts ? countRows(comparison) : scoreRows(comparison, model));
  const now = outcome(job, version);
  const current = { promoted: version.active, canary: version.on_trial }[job.verdict] ?? !["promoted", "no_robot_uses_it", "canary", "outdated"].includes(now);
  const judgeAgain = async () => started(await post(`/jobs/${job.job_id}/promote`, { compare_only: true }));
  function button() {
    if (version.active || !session.may("TunerService/SubmitJob")) return null;
    if (version.active_version !== job.replacing || now === "no_longer_in_use" || now === "trial_ended") return action("Judge it again", judgeAgain);
    if (job.verdict === "needs_override") return action("Override…", () => promote(job));
    return ["passed", "canary"].includes(job.verdict) && action("Promote", () => promote(job), "primary");
  }
  return card(
    null,
    h("div.heading", h("h2", modelLink(model)), usage(version)),
    current ? message(["promoted", "may_be_promoted", "canary"].includes(now) ? "good" : "warn", note) : h("p.soft", `When this job ended: ${note}`),
    users(version) && h("p.soft", `${users(version)}.`),
    effects(job.effects),
    rows && table(rows, ["On data that neither learned from", (row) => row[0]], ["This version", (row) => row[1], "number"], [`Then in use: ${comparison.active_model.split("@")[1]}`, (row) => row[2], "number"]),
    button() && h("div.row", button()),
  );
}

/** It replaces only the version that this job judged it against, so that the effects shown are the real ones. */
async function promote({ job_id, model, concerns, replacing, effects: foreseen }) {
  const [kind, name] = model.split(/[/@]/);
  const { summaries } = (await get("/models")).models.find((each) => each.kind === kind && each.name === name);
  const replaced = summaries.find((each) => each.version === replacing);
  const answers = await confirmed(
    `Promote ${model}?`,
    "Promote",
    h("p", `It is judged once more, and then ${replaced ? `replaces ${replacing} (${described(replaced)})` : "becomes the first version of its name"}.`),
    effects(foreseen) || h("p.soft", `${(replaced && users(replaced)) || "No robot uses that name"}.`),
    objections(concerns),
    overrideField(concerns),
    kind === "hardness" && text("Try it first on", "robots", { placeholder: "Nobody: promote at once", hint: "Robots or groups, separated by commas" }),
  );
  if (!answers) return;
  const { robots, override_reason } = answers;
  return started(await post(`/jobs/${job_id}/promote`, { replacing, override_reason, canary_robots: names(robots) }));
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
