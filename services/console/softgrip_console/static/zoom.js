// A picture that fills its window, and can be enlarged about any point.

import { h } from "./dom.js";

const MOST = 8;
const STEP = 1.5;
const WHEEL_PX = 200; // for one step

/** `stage` holds the picture, and whatever is laid over it. */
export function zoomWindow(stage) {
  let zoom = 1;
  const picture = stage.querySelector("img");
  picture.onload = () => stage.style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
  const node = h("div.window", stage);
  const enlarging = h("button", { onclick: () => zoomBy(STEP) }, "Zoom in");
  const shrinking = h("button", { onclick: () => zoomBy(1 / STEP), disabled: true }, "Zoom out");

  /** What is at that point of the screen stays there. */
  function zoomBy(factor, { clientX, clientY } = middle()) {
    const before = stage.getBoundingClientRect();
    zoom = Math.min(MOST, Math.max(1, zoom * factor));
    stage.style.setProperty("--zoom", zoom);
    const after = stage.getBoundingClientRect();
    const growth = after.width / before.width;
    node.scrollBy(after.left + (clientX - before.left) * growth - clientX, after.top + (clientY - before.top) * growth - clientY);
    enlarging.disabled = zoom === MOST;
    shrinking.disabled = zoom < 1.001;
  }

  function middle() {
    const { left, top, width, height } = node.getBoundingClientRect();
    return { clientX: left + width / 2, clientY: top + height / 2 };
  }

  // A trackpad's pinch comes as the wheel with Ctrl.
  node.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomBy(STEP ** (-event.deltaY / WHEEL_PX), event);
  };
  return { node, enlarging, shrinking, middle };
}
