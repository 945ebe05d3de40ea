// The parts that pages share.

import { fill, h, patch } from "./dom.js";
import { sentence, words } from "./format.js";

const TONES = {
  good: ["picked", "ready", "succeeded", "in_use", "would_pick"],
  busy: ["picking", "gripping", "holding", "running"],
  warn: ["missed", "unknown", "no_contact", "no_permit"],
  bad: ["dropped", "ruptured", "stopped", "alarm", "failed", "damaged"],
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "";
export const badge = (state) => h(`span.badge.${tone(state)}`, words(state));
export const heading = (title, ...more) => h("div.heading", h("h1", title), h("div.row", more));
export const card = (title, ...body) => h("section.card", title && h("h2", title), body);
export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));
export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);
export const message = (kind, ...text) => h(`p.message.${kind}`, { role: kind === "bad" ? "alert" : "status" }, text);
export const failure = (error) => message("bad", /^\S*[._\d]/.test(error.message) ? error.message : sentence(error.message));

/** Each is [label, value, note]. */
export const figures = (kind, ...items) =>
  h(`dl.${kind}`, items.map(([label, value, note]) => h("div", h("dt", label), h("dd", value, note && h("small", note)))));

/** Links that choose among views of one page. Each is [label, href, whether it is the one shown]. */
export const choices = (items) => items.map(([label, href, shown]) => h("a.button", { href, "aria-current": shown && "true" }, label));

/** Each column is [header, cell from row, class]. */
export function table(rows, ...columns) {
  columns = columns.filter(Boolean);
  const cells = (row) => columns.map(([, cell, kind = ""]) => h(`td.${kind}`, cell(row)));
  const headers = columns.map(([header, , kind = ""]) => h(`th.${kind}`, { scope: "col" }, header));
  return h("div.scroll", h("table", h("thead", h("tr", headers)), h("tbody", rows.map((row) => h("tr", cells(row))))));
}

/** A message at the foot of the screen. It outlasts a change of page, and stays until it is closed. */
export function notify(kind, text) {
  const place = document.getElementById("notice");
  fill(place, text && message(kind, h("span", text), h("button", { onclick: () => fill(place) }, "Close")));
}

/** A button for work that takes a moment. It cannot be pressed twice, and reports its failure. */
export function action(label, work, kind = "") {
  async function onclick({ currentTarget: button }) {
    Object.assign(button, { disabled: true, textContent: "Working…" });
    await work().catch((error) => notify("bad", `${label}: ${error.message}`));
    Object.assign(button, { disabled: false, textContent: label });
  }
  return h(`button.${kind}`, { type: "button", onclick }, label);
}

export function confirmed(title, label, ...body) {
  const buttons = [h("button.primary", { value: "yes" }, label), h("button", { formnovalidate: true, autofocus: true }, "Not now")];
  const dialog = h("dialog", { "aria-label": title }, h("form.stack", { method: "dialog" }, h("h2", title), body, h("div.row", buttons)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/**
 * Shows `draw(await load())`, with a state for loading and one for failure. `again(data, tookMs)`
 * gives the wait until the next load, or nothing. Data that could not be renewed is marked as old.
 */
export function region(load, draw, again = () => null) {
  const [warning, content] = [h("div", { hidden: true }), h("div.stack", loading())];
  const node = h("div.stack", content, warning);
  let timer, shownAt, latest;
  node.reload = async () => {
    clearTimeout(timer);
    const started = performance.now();
    const attempt = (latest = load());
    const { data, error } = await attempt.then((data) => ({ data }), (error) => ({ error }));
    if (attempt !== latest || !node.isConnected) return;
    warning.hidden = !error;
    content.classList.toggle("stale", Boolean(error && shownAt));
    let waitMs = error && !(error.status < 500) && 3000;
    if (error) {
      const old = shownAt && `Not live: this is as of ${shownAt.toLocaleTimeString()}. `;
      patch(warning, old ? message("bad", old, sentence(error.message)) : failure(error));
      if (node.firstChild !== warning) node.prepend(warning);
      if (!shownAt) fill(content);
    } else {
      patch(content, draw(data));
      [shownAt, waitMs] = [new Date(), again(data, performance.now() - started)];
    }
    if (waitMs) timer = setTimeout(node.reload, waitMs);
  };
  node.reload();
  return node;
}
