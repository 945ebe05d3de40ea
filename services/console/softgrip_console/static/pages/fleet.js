import { get, query } from "../api.js";
import { h, patch } from "../dom.js";
import { count, percent, perHour, words } from "../format.js";
import { survey } from "../stops.js";
import { badge, card, choices, figures, heading, region, table } from "../widgets.js";
import { alerts } from "./alerts.js";
import { noPicks } from "./picks.js";
import { robotList } from "./robots.js";

const WINDOWS = { 900: "15 min", 3600: "1 hour", 86400: "24 hours" };
const NONE = { picked_per_hour: 0, outcomes: {}, causes: [] };

const LIVE_MS = 2000;

let refresh = () => {};
addEventListener("robotschanged", () => refresh());

export function fleetPage(view) {
  const { window_s = "3600" } = view;
  let rates, assigned;
  const list = robotList(view, () => (robots.redraw(), patch(title, ...windowed().childNodes)));
  const described = (robot) => ({ ...robot, assignment: assigned?.get(robot.robot_id), rates: rates && (rates.robots[robot.robot_id] ?? NONE) });
  // Apart, so that a slow count or an absent database never hides a robot's stop button.
  const robots = region(
    survey,
    (data) => list(data.robots.map(described), data.now),
    (_, tookMs) => Math.max(50, 1000 - tookMs),
    LIVE_MS,
  );
  const tiles = h("div", summary());
  async function loadRates() {
    const assigning = get("/assignments").then(
      (data) => (assigned = new Map(data.robots.map((each) => [each.robot_id, each]))),
      () => (assigned = null),
    );
    const asked = get(`/rates${query({ window_s })}`, { answerMs: 60_000 });
    rates = await asked.catch(() => null);
    patch(tiles, summary(rates?.fleet));
    await assigning;
    robots.redraw();
    return asked;
  }
  const reasons = region(loadRates, causes, (_, tookMs) => Math.max(4000, 10 * tookMs));
  refresh = () => robots.isConnected && robots.reload();
  const windowed = () => heading("Fleet", choices(Object.entries(WINDOWS).map(([seconds, label]) => [label, `#/fleet${query({ ...view, window_s: seconds })}`, seconds === window_s])));
  const title = windowed();
  robots.classList.add("live");
  return h("div.stack.fleet", title, alerts(), tiles, robots, reasons);
}

function summary(fleet) {
  const { picked = 0, dropped = 0, ruptured = 0, refused = 0 } = fleet?.outcomes ?? {};
  if (!fleet) return figures("tiles", ...["Picks an hour", "Dropped", "Ruptured", "Refused"].map((label) => [label, "–", "not counted yet"]));
  return figures(
    "tiles",
    ["Picks an hour", perHour(fleet.picked_per_hour), `${count(picked)} picked`],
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
