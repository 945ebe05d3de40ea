// Sends stops, and warns of each until it is confirmed. Whether a robot is stopped is for its card to say.

import { get, post } from "./api.js";
import { h, patch } from "./dom.js";
import { byName, count, listed, sentence } from "./format.js";
import { message } from "./widgets.js";

const CONFIRM_MS = 1500;
const FEW = 6;
const ALL = "all robots";

// By robot, or ALL: { overdue, cause, repeated, among }. `repeated` means that the server has the stop,
// and `among` is how many robots a stop of all went to.
const waiting = new Map();
let [watching, surveys, receipt] = [false, 0, null];

export const isUnconfirmed = (id) => [id, ALL].some((name) => waiting.get(name)?.overdue);

export const stopRobot = (id) => send(id, `/robots/${id}/stop`, () => {});

export const stopAll = () =>
  send(ALL, "/fleet/stop", ({ stopped, unconfirmed }) => {
    for (const id of stopped) waiting.delete(id);
    for (const id of unconfirmed) waiting.set(id, { overdue: true, repeated: true, among: stopped.length + unconfirmed.length });
    if (unconfirmed.length) return;
    const who = stopped.length > FEW ? `All ${count(stopped.length)} robots` : stopped.join(", ");
    const shown = (receipt = who ? `${who} confirmed the stop at ${new Date().toLocaleTimeString()}.` : "Nothing was stopped: no robot has joined this fleet.");
    setTimeout(() => receipt === shown && ((receipt = null), draw()), 6000);
  });

export const forgetStop = (id) => (waiting.delete(id), draw());

export function forgetStops() {
  waiting.clear();
  receipt = null;
  draw();
}

async function send(name, path, answered) {
  const stop = { ...waiting.get(name) };
  waiting.set(name, stop);
  receipt = null;
  draw();
  dispatchEvent(new Event("stopping"));
  setTimeout(() => ((stop.overdue = true), draw()), CONFIRM_MS);
  try {
    const answer = await post(path);
    if (waiting.get(name) === stop) waiting.delete(name);
    answered(answer);
  } catch (error) {
    Object.assign(stop, { overdue: true, cause: sentence(error.message).replace(/\.?$/, ".") });
  }
  draw();
  dispatchEvent(new Event("robotschanged"));
  watch();
}

/** Asks how every robot is. Only the server's word takes a warning down. */
export async function survey() {
  const asked = new Map(waiting);
  surveys += 1;
  const answer = await get("/robots", { answerMs: 5000 });
  const settle = (name) => waiting.get(name) === asked.get(name) && waiting.delete(name);
  for (const { robot_id: id, status, stop_pending } of answer.robots) {
    const stop = asked.get(id);
    if (stop && stop_pending) stop.repeated = true;
    else if (stop && (status?.state === "stopped" || (status && stop.repeated))) settle(id);
  }
  if (answer.robots.length && answer.robots.every((robot) => robot.status?.state === "stopped")) settle(ALL);
  draw();
  return answer;
}

/** Surveys for as long as a stop is waiting, unless the page does so. */
async function watch() {
  if (watching) return;
  watching = true;
  while (waiting.size) {
    const before = surveys;
    await new Promise((resolve) => setTimeout(resolve, 1500));
    if (surveys === before) await survey().catch(() => {});
  }
  watching = false;
}

function who(late) {
  if (late.some(([name]) => name === ALL)) return ALL;
  const [names, among] = [late.map(([name]) => name).sort(byName), Math.max(...late.map(([, stop]) => stop.among ?? 0))];
  if (names.length <= FEW) return names.join(", ");
  return `${count(names.length)}${among >= names.length ? ` of ${count(among)}` : ""} robots (${listed(names, 4)})`;
}

function draw() {
  const late = [...waiting].filter(([, stop]) => stop.overdue);
  const sent = [...waiting.keys()].filter((name) => !waiting.get(name).overdue);
  const advice = late.every(([, stop]) => stop.repeated) ? "The stop is repeated until it is." : (late.find(([, stop]) => stop.cause && !stop.repeated)?.[1].cause ?? "There is no answer yet.");
  const which = h("a", { href: "#/fleet?show=stop_not_confirmed" }, "Show them");
  const dismiss = () => (late.forEach(([name]) => waiting.delete(name)), draw());
  patch(
    document.getElementById("stops"),
    late.length > 0 && message("bad", h("span", `NOT CONFIRMED: ${who(late)}. ${advice} Use the emergency stop. `, late.length > FEW && which), h("button", { onclick: dismiss }, "Close")),
    sent.length > 0 && message("busy", `Stopping ${listed(sent)}…`),
    receipt && message("", receipt),
  );
}
