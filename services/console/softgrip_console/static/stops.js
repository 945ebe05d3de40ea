// Sends stops, and warns of each until it is confirmed. Whether a robot is stopped is for its card to say.

import { get, post } from "./api.js";
import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { message } from "./widgets.js";

const CONFIRM_MS = 1500;
const ALL = "all robots";

// By robot, or ALL: { overdue, cause, repeated }. `repeated` means that the server has the stop.
const waiting = new Map();
let [watching, receipt] = [false, null];

export const isUnconfirmed = (id) => [id, ALL].some((name) => waiting.get(name)?.overdue);

export const stopRobot = (id) => send(id, `/robots/${id}/stop`, () => {});

export const stopAll = () =>
  send(ALL, "/fleet/stop", ({ stopped, unconfirmed }) => {
    for (const id of stopped) waiting.delete(id);
    for (const id of unconfirmed) waiting.set(id, { overdue: true, repeated: true });
    if (unconfirmed.length) return;
    const who = stopped.length > 6 ? `All ${stopped.length} robots` : stopped.join(", ");
    const shown = (receipt = who ? `${who} confirmed the stop at ${new Date().toLocaleTimeString()}.` : "Nothing was stopped: no robot has joined this fleet.");
    setTimeout(() => receipt === shown && ((receipt = null), draw()), 6000);
  });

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
  setTimeout(() => ((stop.overdue = true), draw()), CONFIRM_MS);
  try {
    const answer = await post(path);
    if (waiting.get(name) === stop) waiting.delete(name);
    answered(answer);
  } catch (error) {
    Object.assign(stop, { overdue: true, cause: sentence(error.message).replace(/\.?$/, ".") });
  }
  draw();
  dispatchEvent(new Event("stopped"));
  watch();
}

/** Only the server's word takes a warning down. */
async function watch() {
  if (watching) return;
  watching = true;
  while (waiting.size) {
    const asked = new Map(waiting);
    const { robots = [] } = await get("/robots", { answerMs: 5000 }).catch(() => ({}));
    const settle = (name) => waiting.get(name) === asked.get(name) && waiting.delete(name);
    for (const { robot_id: id, status, stop_pending } of robots) {
      const stop = asked.get(id);
      if (stop && stop_pending) stop.repeated = true;
      else if (stop && (status?.state === "stopped" || (status && stop.repeated))) settle(id);
    }
    if (robots.length && robots.every((robot) => robot.status?.state === "stopped")) settle(ALL);
    draw();
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
  watching = false;
}

function draw() {
  const late = [...waiting].filter(([, stop]) => stop.overdue);
  const sent = [...waiting.keys()].filter((name) => !waiting.get(name).overdue);
  const advice = late.every(([, stop]) => stop.repeated) ? "The stop is repeated until it is." : (late.find(([, stop]) => stop.cause && !stop.repeated)?.[1].cause ?? "There is no answer yet.");
  const dismiss = () => (late.forEach(([name]) => waiting.delete(name)), draw());
  patch(
    document.getElementById("stops"),
    late.length > 0 && message("bad", h("span", `NOT CONFIRMED: ${late.map(([name]) => name).join(", ")}. ${advice} Use the emergency stop.`), h("button", { onclick: dismiss }, "Close")),
    sent.length > 0 && message("busy", `Stopping ${sent.join(", ")}…`),
    receipt && message("", receipt),
  );
}
