import { download, get, query, session } from "../api.js";
import { h } from "../dom.js";
import { fixed, moment, words } from "../format.js";
import { fields, form, select, text } from "../forms.js";
import { action, badge, card, empty, heading, region, table } from "../widgets.js";

export function picksPage({ after, from, to, ...chosen }) {
  const filter = { ...chosen, since: dayStart(from, 0), until: dayStart(to, 1) };
  const address = (after) => `#/picks${query({ ...chosen, from, to, after })}`;
  const filtered = Object.values(filter).some(Boolean);

  function draw({ picks, next }) {
    if (!picks.length && filtered) return empty("No picks match", h("a", { href: "#/picks" }, "Show all picks"));
    if (!picks.length) return noPicks("No picks yet");
    return [
      card(null, listing(picks)),
      h("div.row", after && h("a.button", { href: address() }, "Newest"), next && h("a.button", { href: address(next) }, "Older")),
    ];
  }
  const list = region(() => get(`/picks${query({ ...filter, after })}`), draw);
  return [
    heading("Picks", action("Refresh", list.reload), action("Export CSV", () => download(`/picks.csv${query(filter)}`, "softgrip-picks.csv"))),
    h("section.card.filters", filters({ ...chosen, from, to })),
    list,
  ];
}

export const noPicks = (title) =>
  empty(title, "Each fruit that a robot plans appears here.", !session.name && [" To see some, run ", h("code", "softgrip demo"), "."]);

/** In this device's time zone. */
function dayStart(day, daysLater) {
  const start = new Date(`${day}T00:00`);
  start.setDate(start.getDate() + daysLater);
  return start.toJSON();
}

function filters(chosen) {
  const any = (names) => ({ "": "Any", ...Object.fromEntries(names.map((name) => [name, words(name)])) });
  async function apply({ pick_id, ...values }) {
    location.hash = pick_id ? `#/pick/${pick_id.toLowerCase()}` : `#/picks${query(values)}`;
  }
  return form(
    "Show",
    apply,
    fields(
      text("Robot", "robot_id", { value: chosen.robot_id, placeholder: "Any" }),
      select("Outcome", "outcome", any(session.outcomes), chosen.outcome),
      select("Reason", "reason", any([...session.reasons].sort()), chosen.reason),
      text("From", "from", { type: "date", value: chosen.from }),
      text("To", "to", { type: "date", value: chosen.to }),
      text("Or one pick id", "pick_id"),
    ),
  );
}

const listing = (picks) =>
  table(
    picks,
    ["Planned", (pick) => [h("a", { href: `#/pick/${pick.pick_id}` }, moment(pick.planned_at)), h("small", `${pick.pick_id.slice(0, 8)}…`)], "unbroken"],
    ["Robot", (pick) => [pick.robot_id, pick.simulated && h("small", "simulated")], "unbroken"],
    ["Outcome", (pick) => [badge(pick.outcome), pick.reason && h("small", words(pick.reason))]],
    ["Diameter mm", (pick) => fixed(pick.diameter_mm), "number"],
    ["Hardness N", (pick) => fixed(pick.hardness_n), "number"],
    ["Limit N", (pick) => fixed(pick.limit_n), "number"],
    ["Peak N", (pick) => fixed(pick.peak_force_n), "number"],
  );
