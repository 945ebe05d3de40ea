// Boxes on a picture, edited by finger, mouse or keyboard. All lengths are shares of the picture.

import { h } from "./dom.js";
import { visit } from "./visit.js";
import { zoomWindow } from "./zoom.js";

const CLASSES = { mature: "Ripe", "semi-mature": "Half-ripe", immature: "Unripe", damaged: "Damaged" };
const MEANINGS = Object.keys(CLASSES);
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const TAP_PX = 6; // a finger that moves less has tapped
const STEP = 0.005;
const LEAST_SIDE = 0.005;
const NEW_SIDE = 0.08;

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

const fromLabel = ({ meaning, centre_x, centre_y, width, height }) => ({ meaning, x: centre_x - width / 2, y: centre_y - height / 2, width, height });
const toLabel = ({ meaning, x, y, width, height }) => ({ meaning, centre_x: x + width / 2, centre_y: y + height / 2, width, height });

const moved = (box, dx, dy) => ({ ...box, x: clamp(box.x + dx, 0, 1 - box.width), y: clamp(box.y + dy, 0, 1 - box.height) });
const resized = (box, dx, dy) => ({ ...box, width: clamp(box.width + dx, LEAST_SIDE, 1 - box.x), height: clamp(box.height + dy, LEAST_SIDE, 1 - box.y) });

/** From the corner where `box` began, in any direction. */
function drawn(box, dx, dy) {
  const [x, y] = [clamp(box.x + dx, 0, 1), clamp(box.y + dy, 0, 1)];
  const corner = { ...box, x: Math.min(x, box.x, 1 - LEAST_SIDE), y: Math.min(y, box.y, 1 - LEAST_SIDE) };
  return resized(corner, Math.abs(x - box.x), Math.abs(y - box.y));
}

/** Such as "s", "ctrl+z" or "shift+2". A digit is known by its place, since Shift changes what it types. */
function nameOf({ key, code, ctrlKey, metaKey, shiftKey }) {
  const digit = /^(?:Digit|Numpad)([1-4])$/.exec(code)?.[1];
  const control = ctrlKey || metaKey;
  return `${control ? "ctrl+" : ""}${shiftKey && (digit || control) ? "shift+" : ""}${digit ?? key.toLowerCase()}`;
}

/** `changed` gets the labels after each edit. The page may add to `keys`, and put its own parts among the `tools`. */
export function boxEditor(src, labels, changed) {
  let boxes = labels.map(fromLabel);
  let chosen = null;
  let pen = MEANINGS[0];
  const history = [];

  const layer = h("div");
  const stage = h("div.stage", { onpointerdown: press }, h("img", { src, alt: "The frame", draggable: "false" }), layer);
  const view = zoomWindow(stage);
  const pens = MEANINGS.map((meaning, i) => h(`button.pen.${meaning}`, { onclick: () => takePen(meaning) }, `${i + 1} ${CLASSES[meaning]}`));
  const classes = MEANINGS.map((meaning) => h(`button.pen.${meaning}`, { onclick: () => classify(meaning), "aria-label": `Make it ${CLASSES[meaning]}` }, CLASSES[meaning]));
  const erasing = h("button", { onclick: erase }, "Delete");
  const undoing = h("button", { onclick: undo }, "Undo");
  const group = (title, ...buttons) => h("div.row", { role: "group", "aria-label": title }, h("small", title), buttons);
  const tools = h("div.stack.tools", group("New boxes", pens), group("The chosen box", classes), h("div.row", h("button", { onclick: add }, "Add"), erasing, undoing, view.enlarging, view.shrinking));
  const node = h("div.editor", { tabindex: -1 }, view.node, tools);
  const keys = { n: add, z: undo, "ctrl+z": undo, delete: erase, backspace: erase, escape: () => show(boxes, null) };
  for (const key of ["+", "="]) keys[key] = () => view.enlarging.click();
  keys["-"] = () => view.shrinking.click();
  MEANINGS.forEach((meaning, i) => {
    keys[i + 1] = () => takePen(meaning);
    keys[`shift+${i + 1}`] = () => classify(meaning);
  });

  function draw() {
    while (layer.children.length > boxes.length) layer.lastChild.remove();
    boxes.forEach((box, i) => {
      const button = layer.children[i] ?? layer.appendChild(h("button", { onfocus: () => choose(i) }, h("span.name"), h("span.corner")));
      button.className = `box ${box.meaning}`;
      button.ariaLabel = `Fruit ${i + 1}: ${CLASSES[box.meaning]}`;
      button.ariaPressed = i === chosen;
      button.firstChild.textContent = MEANINGS.indexOf(box.meaning) + 1;
      for (const [side, share] of Object.entries({ left: box.x, top: box.y, width: box.width, height: box.height })) button.style[side] = `${100 * share}%`;
      button.style.zIndex = Math.round(100 * (1 - Math.sqrt(box.width * box.height))); // a small box stays in reach inside a large one
    });
    pens.forEach((button, i) => (button.ariaPressed = MEANINGS[i] === pen));
    classes.forEach((button, i) => (button.ariaPressed = MEANINGS[i] === boxes[chosen]?.meaning));
    for (const button of [...classes, erasing]) button.disabled = chosen === null;
    undoing.disabled = !history.length;
  }

  function choose(index) {
    chosen = index;
    draw();
  }

  /** Shows `edited` in place of the boxes, with that one chosen. */
  function show(edited, index) {
    if (edited !== boxes) changed(edited.map(toLabel));
    boxes = edited;
    choose(index);
    (layer.children[index] ?? node).focus({ preventScroll: true });
  }

  function edit(edited, index = chosen) {
    history.push(boxes);
    show(edited, index);
  }

  function takePen(meaning) {
    pen = meaning;
    draw();
  }

  function classify(meaning) {
    if (chosen !== null) edit(boxes.with(chosen, { ...boxes[chosen], meaning }));
  }

  /** In the middle of what is in view. */
  function add() {
    const frame = stage.getBoundingClientRect();
    const { clientX, clientY } = view.middle();
    const width = NEW_SIDE * Math.min(1, view.node.clientWidth / frame.width);
    const height = Math.min(0.5, (width * frame.width) / frame.height);
    const box = { meaning: pen, x: -width / 2, y: -height / 2, width, height };
    edit([...boxes, moved(box, (clientX - frame.left) / frame.width, (clientY - frame.top) / frame.height)], boxes.length);
  }

  function erase() {
    if (chosen !== null) edit(boxes.toSpliced(chosen, 1), null);
  }

  function undo() {
    if (history.length) show(history.pop(), null);
  }

  /** A tap chooses a box. A drag mends the chosen box, and anywhere else it draws, so that it moves no neighbour. */
  function press(down) {
    if (!down.isPrimary || down.button) return;
    down.preventDefault();
    const frame = stage.getBoundingClientRect();
    const before = boxes;
    const hit = [...layer.children].indexOf(down.target.closest(".box"));
    const mends = hit === chosen;
    const start = mends ? before[hit] : { meaning: pen, x: (down.clientX - frame.left) / frame.width, y: (down.clientY - frame.top) / frame.height, width: 0, height: 0 };
    const mend = down.target.matches(".corner") ? resized : moved;
    let dragged = false;

    stage.setPointerCapture(down.pointerId);
    stage.onpointermove = ({ isPrimary, clientX, clientY }) => {
      const [dx, dy] = [clientX - down.clientX, clientY - down.clientY];
      if (!isPrimary || (!dragged && Math.hypot(dx, dy) < TAP_PX)) return;
      if (!dragged) history.push(before);
      dragged = true;
      if (mends) show(before.with(hit, mend(start, dx / frame.width, dy / frame.height)), hit);
      else show([...before, drawn(start, dx / frame.width, dy / frame.height)], null);
    };
    stage.onpointerup = stage.onpointercancel = ({ type }) => {
      stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
      if (type === "pointercancel") return dragged && undo(); // it became a pinch
      if (!dragged) show(boxes, hit < 0 ? null : hit);
    };
  }

  /** An editor that is off the page must not act on a frame that nobody sees. */
  function onkeydown(event) {
    if (!node.isConnected || event.altKey || document.querySelector("dialog")) return;
    const arrow = chosen !== null && ARROWS[nameOf(event)];
    const command = keys[nameOf(event)];
    if (arrow) edit(boxes.with(chosen, (event.shiftKey ? resized : moved)(boxes[chosen], STEP * arrow[0], STEP * arrow[1])));
    else if (!event.repeat) command?.(); // a held S would save the next frame unseen
    if (arrow || command) event.preventDefault();
  }

  document.addEventListener("keydown", onkeydown, { signal: visit() });
  draw();
  return { node, tools, keys };
}
