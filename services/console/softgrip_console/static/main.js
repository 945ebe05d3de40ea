// Signs in, draws the header, and shows the page that the address names.

import { forgetToken, get, REVOKED, session, signOut } from "./api.js";
import { fill, h } from "./dom.js";
import { experimentsPage } from "./pages/experiments.js";
import { fleetPage } from "./pages/fleet.js";
import { harvestPage } from "./pages/harvest.js";
import { jobPage } from "./pages/job.js";
import { learningPage } from "./pages/learning.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { pickPage } from "./pages/pick.js";
import { picksPage } from "./pages/picks.js";
import { reviewPage } from "./pages/review.js";
import { signInPage } from "./pages/signin.js";
import { tryPage } from "./pages/try.js";
import { loseSightOfStops, stopAll } from "./stops.js";
import { unsaved } from "./unsaved.js";
import { leave } from "./visit.js";
import { confirmed, empty, failure, loading, notify } from "./widgets.js";

// Each section has the call that a role needs in order to see it.
const SECTIONS = {
  fleet: { title: "Fleet", needs: "PickerService/ListRobots", pages: { fleet: fleetPage } },
  picks: { title: "Picks", needs: "RecordService/ListPicks", pages: { picks: picksPage, pick: pickPage } },
  harvest: { title: "Harvest", needs: "RecordService/SumHarvest", pages: { harvest: harvestPage } },
  try: { title: "Try it", needs: "PickerService/Preview", pages: { try: tryPage, experiments: experimentsPage } },
  models: { title: "Models", needs: "TunerService/ListModels", pages: { models: modelsPage, model: modelPage, job: jobPage } },
  review: { title: "Review", needs: "LabelService/KeepFrame", pages: { review: reviewPage } },
  learning: { title: "Learning", needs: "RecordService/ScoreInspections", pages: { learning: learningPage } },
};

const [main, nav, controls, footer] = ["main", "nav", "#controls", "footer"].map((each) => document.querySelector(each));

function route() {
  if (!session.may_call.length) return;
  leave();
  const open = Object.entries(SECTIONS).filter(([, section]) => session.may(section.needs));
  const [path, search] = location.hash.slice(2).split("?");
  const [name, ...ids] = (path || open[0][0]).split("/");
  const shown = open.find(([, section]) => Object.hasOwn(section.pages, name))?.[1];
  fill(nav, open.map(([key, section]) => h("a", { href: `#/${key}`, "aria-current": section === shown && "page" }, section.title)));
  document.title = `${shown?.title ?? "Not found"} · softgrip`;
  const page = shown && ids.every((id) => /^\w[\w.-]*$/.test(id)) && shown.pages[name](Object.fromEntries(new URLSearchParams(search)), ...ids);
  fill(main, h("div.stack", page || empty("Nothing here", "There is no such page, or it is not open to your role.")));
  scrollTo(0, 0);
}

/** `arriving` means that somebody has just signed in. `cause` says why the last user was signed out. */
async function start({ arriving, cause } = {}) {
  leave();
  session.may_call = [];
  for (const part of [nav, controls, footer]) fill(part);
  if (!main.querySelector("[role=alert]")) fill(main, loading());
  try {
    Object.assign(session, await get("/session"));
  } catch (error) {
    if (error.status === 401) return fill(main, signInPage(() => start({ arriving: true }), forgetToken() ? REVOKED : cause));
    fill(main, failure(error));
    return setTimeout(start, 3000);
  }
  fill(controls, session.may("PickerService/StopFleet") && h("button.stop", { onclick: stopAll }, "Stop all"));
  fill(
    footer,
    session.name && [`Signed in as ${session.name}, ${session.role}`, h("button", { onclick: askToSignOut }, "Sign out")],
    h("span", "A software stop is no substitute for a wired emergency stop."),
    h("a", { href: "/api/v1/openapi.json" }, "API"),
  );
  // The address may be of a page that only the last user could see.
  const named = Object.values(SECTIONS).find((section) => Object.hasOwn(section.pages, location.hash.split(/[/?]/)[1]));
  if (arriving && !session.may(named?.needs)) history.replaceState(null, "", "#/");
  route();
}

async function askToSignOut() {
  const frames = unsaved.count();
  const loss = `Your boxes on ${frames} ${frames === 1 ? "frame" : "frames"} are not saved, and will be lost.`;
  if (frames && !(await confirmed("Sign out without saving?", "Sign out", h("p", loss)))) return;
  unsaved.clear();
  signOut();
}

addEventListener("hashchange", route);
addEventListener("signedout", ({ detail: cause }) => {
  notify();
  loseSightOfStops();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  start({ cause });
});
start();
