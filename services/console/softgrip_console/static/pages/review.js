// The frames worth labelling, and one of them under the pen.

import { get, objectUrl, post, remove, session, upload } from "../api.js";
import { boxEditor } from "../boxes.js";
import { fill, h } from "../dom.js";
import { moment, percent } from "../format.js";
import { fields, file, form } from "../forms.js";
import { live } from "../live.js";
import { unsaved } from "../unsaved.js";
import { visit } from "../visit.js";
import { action, card, choices, confirmed, empty, failure, heading, loading, message, next, pager } from "../widgets.js";
import { isOpen, started } from "./job.js";

const WHY = {
  uploaded: "Uploaded",
  met_nothing: "The fingers met nothing",
  disagreement: "Class and colour disagree",
  sample: "An even sample",
  labelled: "Labelled",
};
const ADVISED_FRAMES = 20;

const skipped = new Set();
addEventListener("signedout", () => skipped.clear());

const pathOf = (crop, id) => `/review/${crop}/frames/${id}`;
const isLabelled = (frame) => frame.listing === "labelled";

let lastListed = [];

async function list(crop) {
  const listed = await get(`/review/${crop}`);
  lastListed = listed.frames.map((frame) => frame.frame_id);
  return listed;
}

export function reviewPage(_, crop = session.crops[0], frameId) {
  return frameId ? framePage(crop, frameId) : listPage(crop);
}

function listPage(crop) {
  const thumbnail = thumbnails(crop);
  const pagers = [pager(12, () => frames.redraw()), pager(12, () => frames.redraw())];
  const gallery = (items, pages) => pages.of(items, (shown) => h("div.gallery", shown.map((frame) => tile(crop, frame, thumbnail))));

  async function load() {
    const [listed, { jobs }] = await Promise.all([list(crop), get("/jobs")]);
    return { ...listed, job: jobs.find((each) => each.kind === "vision" && each.crop === crop) };
  }

  function draw({ frames: all, least_to_train: least, job }) {
    const training = job && isOpen(job);
    const waiting = all.filter((frame) => !isLabelled(frame));
    const labelled = all.filter(isLabelled).reverse();
    const train = (lesson) => async () => started(await post(`/review/${crop}/train`, lesson));
    const lessons = [action("Train", train({}), "primary"), action("Teach damage only", train({ damage_only: true }))];
    return [
      card(
        `${labelled.length} ${labelled.length === 1 ? "frame" : "frames"} labelled`,
        h("p.soft", `Training needs ${least}, and does well with ${ADVISED_FRAMES}. The newest fifth is held out, to compare the new detector with the one in use. Nothing changes until you promote it. Teaching only which fruit is damaged takes seconds.`),
        training && h("progress", { value: job.progress || null, "aria-label": "Progress" }),
        h("div.row", !training && labelled.length >= least && lessons, job && h("a", { href: `#/job/${job.job_id}` }, progressOf(job))),
      ),
      card("Worth labelling", waiting.length ? gallery(waiting, pagers[0]) : empty("No frames are waiting", "They appear here as robots pick this crop. Or add your own photos.")),
      labelled.length > 0 && card("Labelled", gallery(labelled, pagers[1])),
    ];
  }

  /** One at a time, since a request has a limit of size that a few dozen photos pass. */
  async function add({ photos }) {
    const refusals = [];
    for (const [added, photo] of photos.entries()) {
      await upload(`/review/${crop}/photos`, { photos: photo }).catch((error) => {
        if (![413, 422].includes(error.status)) throw new Error(`${added - refusals.length} of ${photos.length} were added, up to ${photo.name}. ${error.message}`);
        refusals.push(error.status === 413 ? `${photo.name}: ${error.message}` : error.message);
      });
    }
    await frames.reload();
    if (!refusals.length) return message("good", `Added ${photos.length}.`);
    return message("warn", [`Added ${photos.length - refusals.length} of ${photos.length}. Left out:`, ...refusals].join("\n"));
  }

  const frames = live(load, draw, { everyMs: 10_000, costly: true });
  return [
    heading("Review", choices(session.crops.map((name) => [name, `#/review/${name}`, name === crop]))),
    frames,
    card("Your own photos", form("Add", add, fields(file("Photos", "photos", { required: true, multiple: true, accept: "image/*" })))),
  ];
}

function progressOf({ state, progress, submitted_at: time }) {
  if (state === "queued") return "A training is waiting for a worker";
  return state === "running" ? `A training is ${percent(progress)} done` : `The last training, of ${moment(time)}`;
}

function tile(crop, { frame_id: id, listing, time, robot_id: robot }, thumbnail) {
  const path = pathOf(crop, id);
  const note = unsaved.get(path) ? "Not saved" : [skipped.has(path) && "Skipped", robot, moment(time)].filter(Boolean).join(" · ");
  return h("a", { href: `#/review/${crop}/${id}`, "data-key": id }, thumbnail(id), h("strong", WHY[listing]), h("small", note));
}

/** Each is fetched once, and one at a time, so that a page of them never crowds out other users' pictures. */
function thumbnails(crop) {
  const during = visit();
  const made = new Map();
  let queue = Promise.resolve();
  return (id) => {
    if (!made.has(id)) {
      const picture = h("img", { alt: "", "data-key": id });
      const load = async () => during.aborted || (picture.src = await objectUrl(`${pathOf(crop, id)}/picture?small=true`));
      queue = queue.then(load).catch(() => (picture.alt = "No picture"));
      made.set(id, picture);
    }
    return made.get(id);
  };
}

function framePage(crop, id) {
  const path = pathOf(crop, id);
  const during = visit();
  const title = () => heading(`Label ${crop}`, h("a.button", { href: `#/review/${crop}` }, "All frames"));
  const body = h("div.stack", title(), loading());

  /** From where this frame stood in the list, so that two people who began apart stay apart. */
  async function onward() {
    const passed = lastListed.slice(0, lastListed.indexOf(id) + 1);
    const { frames } = await list(crop);
    const waiting = frames.filter((frame) => !isLabelled(frame) && !skipped.has(pathOf(crop, frame.frame_id)));
    const following = waiting.find((frame) => !passed.includes(frame.frame_id)) ?? waiting[0];
    return next(`#/review/${[crop, following?.frame_id].filter(Boolean).join("/")}`);
  }

  function skip() {
    skipped.add(path);
    return onward();
  }

  async function discard() {
    const effect = "It leaves Review, and its labels are deleted. A robot's picks keep their own picture until that expires.";
    if (!(await confirmed("Remove this frame?", "Remove", h("p", effect)))) return;
    await remove(path);
    unsaved.delete(path);
    return next(`#/review/${crop}`);
  }

  function show({ labels, revision, drafted }, src) {
    // `replacing` is the revision that the work began from, however often the page is opened meanwhile.
    const work = unsaved.get(path) ?? { labels, replacing: revision };
    const clash = h("div.stack", { hidden: true });

    async function save() {
      const sent = work.labels;
      try {
        work.replacing = (await post(path, work)).revision;
      } catch (error) {
        if (error.status !== 409 || during.aborted) throw error;
        return offerChoice(error);
      }
      if (work.labels === sent) unsaved.delete(path);
      skipped.delete(path);
      return onward();
    }

    async function offerChoice(error) {
      const theirs = await get(path);
      async function takeTheirs() {
        unsaved.delete(path);
        await open();
      }
      function keepMine() {
        work.replacing = theirs.revision;
        return save();
      }
      fill(clash, failure(error), h("div.row", action("Take theirs", takeTheirs), action("Replace theirs", keepMine)));
      clash.hidden = false;
      clash.scrollIntoView({ block: "nearest" });
    }

    function changed(edited) {
      work.labels = edited;
      unsaved.set(path, work);
    }

    const saving = action("Save", save, "primary");
    const editor = boxEditor(src, work.labels, changed);
    editor.keys.s = editor.keys["ctrl+s"] = () => saving.click();
    editor.tools.prepend(title());
    editor.tools.append(h("div.row", saving, action("Skip", skip), action("Remove frame", discard)), clash);
    fill(
      body,
      editor.node,
      h("p.soft", drafted && "The boxes are the detector's draft. ", "Box every fruit, unripe ones too. Drag to draw a box. Tap one to choose it, and then drag it or its corner, or change its class. Pinch to zoom."),
      h("p.soft", "Keys: 1 to 4 set the class of new boxes. Tab chooses a box and the arrows move it. With Shift, 1 to 4 change its class and the arrows resize it. N adds a box, Delete removes it, Ctrl+Z undoes, + and − zoom, and S saves."),
    );
    editor.node.focus({ preventScroll: true });
  }

  async function open() {
    try {
      // In turn, since both decode the frame.
      const boxes = await get(path);
      const src = await objectUrl(`${path}/picture`);
      if (!during.aborted) show(boxes, src);
    } catch (error) {
      fill(body, title(), failure(error));
    }
  }

  open();
  return body;
}
