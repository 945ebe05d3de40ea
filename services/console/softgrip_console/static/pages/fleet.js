import { get, post, query, session } from "../api.js";
import { h, patch } from "../dom.js";
import { ago, count, moment, percent, sentence, words } from "../format.js";
import { isUnconfirmed, stopRobot } from "../stops.js";
import { badge, card, choices, confirmed, empty, figures, heading, message, notify, region, table, tone } from "../widgets.js";
import { alerts } from "./alerts.js";
import { fruitOf } from "./assignments.js";
import { noPicks } from "./picks.js";

const WINDOWS = { 900: "15 min", 3600: "1 hour", 86400: "24 hours" };
const NONE = { picked_per_hour: 0, outcomes: {}, causes: [] };

const LIVE_MS = 2000;

let refresh = () => {};
addEventListener("stopped", () => refresh());

export function fleetPage({ window_s = "3600" }) {
  let rates, assigned;
  // Apart, so that a slow count or an absent database never hides a robot's stop button.
  const robots = region(
    () => get("/robots", { answerMs: 5000 }),
    (data) => robotCards(data, rates, assigned),
    (_, tookMs) => Math.max(50, 1000 - tookMs),
    LIVE_MS,
  );
  const tiles = h("div", summary());
  async function loadRates() {
    get("/assignments").then((data) => (assigned = data.robots), () => (assigned = null));
    const asked = get(`/rates${query({ window_s })}`, { answerMs: 60_000 });
    rates = await asked.catch(() => null);
    patch(tiles, summary(rates?.fleet));
    return asked;
  }
  const reasons = region(loadRates, causes, (_, tookMs) => Math.max(4000, 10 * tookMs));
  refresh = () => robots.isConnected && robots.reload();
  const windows = Object.entries(WINDOWS).map(([seconds, label]) => [label, `#/fleet?window_s=${seconds}`, seconds === window_s]);
  robots.classList.add("live");
  return h("div.stack.fleet", heading("Fleet", choices(windows)), alerts(), tiles, robots, reasons);
}

async function reset(id, stop_id) {
  if (!(await confirmed(`Reset ${id}?`, "Reset", h("p", "Its fingers may move again at once. Check that they are clear.")))) return;
  await post(`/robots/${id}/reset`, { stop_id }).then(
    () => notify(),
    (error) => notify("bad", `${id} was not reset: ${error.message}`),
  );
  refresh();
}

function robotCards({ robots, now }, rates, assigned) {
  if (!robots.length) return empty("No robots yet", "A robot appears here once it has credentials, or has planned its first pick.");
  const assignmentOf = ({ robot_id }) => assigned?.find((each) => each.robot_id === robot_id);
  return h("div.robots", robots.map((robot) => robotCard(robot, now, rates && (rates.robots[robot.robot_id] ?? NONE), assignmentOf(robot))));
}

function robotCard({ robot_id: id, status, last_contact_at, stop_pending, permit_ends_at }, now, rates, assignment) {
  const unconfirmed = status?.state !== "stopped" && (stop_pending || isUnconfirmed(id));
  const state = unconfirmed ? "stop_not_confirmed" : (status?.state ?? "no_contact");
  const gripper = status && ` · ${status.gripper.name}${status.gripper.simulated ? ", simulated" : ""}`;
  const onBoard = permit_ends_at && ` · on board${status ? `, backlog ${count(status.spooled)}` : ""}`;
  return h(
    `section.card.${tone(state)}`,
    { "data-key": id, "aria-label": id },
    h("div.heading", h("h2", h("a", { href: `#/picks${query({ robot_id: id })}` }, id)), badge(state)),
    h(
      "div.row",
      { "data-key": "buttons" },
      // Above all that comes and goes, so that Stop stays under the finger and a second tap never lands on Reset.
      h("button.stop", { onclick: () => stopRobot(id), "aria-label": `Stop ${id}` }, "Stop"),
      session.may("PickerService/Reset") &&
        h("button", { onclick: () => reset(id, status.stop_id), disabled: state !== "stopped", "aria-label": `Reset ${id}` }, "Reset"),
    ),
    h("small", last_contact_at ? `Heard ${ago(last_contact_at, now)}` : "Never heard from", gripper, onBoard),
    h("div.row", assignment && [h("small", fruitOf(assignment)), assignment.uncalibrated && badge("uncalibrated"), assignment.canary && badge("canary")]),
    h(
      "div.stack",
      status?.alarm && message("bad", sentence(status.alarm)),
      status?.active_pick_id && ["stopped", "alarm"].includes(status.state) && held(status.active_pick_id),
      stop_pending && message("bad", "It has not confirmed the stop, which is being repeated."),
      !status && permit_ends_at && permit(permit_ends_at, now),
      status?.spooled > 20 && message("warn", `${count(status.spooled)} records wait for the database.`),
      figures(
        "facts",
        ["Picks/h", rates ? perHour(rates) : "–"],
        ["Dropped", percent(rates?.dropped_share)],
        ["Refused", percent(rates?.refused_share)],
      ),
      h("small", rates?.causes.map((cause) => `${words(cause.reason)} ${percent(cause.share)}`).join(" · ")),
    ),
  );
}

const held = (pick_id) =>
  message(
    "warn",
    ["It may still hold ", h("a", { href: `#/pick/${pick_id}` }, "a fruit"), ", and Reset does not open the fingers. "],
    ["Its program must release it, or run ", h("code", "softgrip release"), " at the robot."],
  );

const permit = (ends_at, now) =>
  new Date(ends_at) > new Date(now)
    ? message("warn", `It may go on picking until its permit ends, at ${moment(ends_at)}.`)
    : message("warn", `Its permit ended at ${moment(ends_at)}, so it begins no grip.`);

const perHour = ({ picked_per_hour: rate }) => (rate > 0 && rate < 1 ? rate.toPrecision(1) : count(rate));

function summary(fleet) {
  const { picked = 0, dropped = 0, ruptured = 0, refused = 0 } = fleet?.outcomes ?? {};
  if (!fleet) return figures("tiles", ...["Picks an hour", "Dropped", "Ruptured", "Refused"].map((label) => [label, "–", "not counted yet"]));
  return figures(
    "tiles",
    ["Picks an hour", perHour(fleet), `${count(picked)} picked`],
    ["Dropped", percent(fleet.dropped_share), `${count(dropped)} of ${count(picked + dropped + ruptured)} held`],
    ["Ruptured", count(ruptured), "in the fingers"],
    ["Refused", percent(fleet.refused_share), `${count(refused)} of ${count(fleet.fruit)} seen`],
  );
}

function causes({ fleet, robots }) {
  if (!fleet.fruit) return noPicks("No picks in this window");
  const share = (rates, { outcome, reason }) => rates.causes.find((c) => c.outcome === outcome && c.reason === reason)?.share ?? 0;
  function worst(cause) {
    const ranked = Object.entries(robots).map(([id, rates]) => [id, share(rates, cause)]).filter(([, each]) => each);
    return ranked.sort((a, b) => b[1] - a[1]).slice(0, 3).map(([id, each]) => h("small", `${id}: ${percent(each)}`));
  }
  return card(
    "Why fruit was not picked",
    fleet.causes.length
      ? table(
          fleet.causes,
          ["Reason", ({ outcome, reason }) => h("a", { href: `#/picks${query({ outcome, reason })}` }, words(reason))],
          ["Outcome", (cause) => badge(cause.outcome)],
          ["Fruit", (cause) => count(cause.count), "number"],
          ["Of all seen", (cause) => percent(cause.share), "number"],
          ["Most often at", worst, "number"],
        )
      : h("p.soft", "Nothing was refused, missed or lost."),
    h("small", "Totals count every record, also those of ", h("code", "softgrip demo"), " and ", h("code", "softgrip pick"), "."),
  );
}
