// Boxes that are not saved yet. They outlast a look at another page, and a sign-out that the user did not ask for.

import { session } from "./api.js";

const byUser = new Map();
const own = () => byUser.get(session.name) ?? byUser.set(session.name, new Map()).get(session.name);

export const unsaved = {
  get: (path) => own().get(path),
  set: (path, work) => own().set(path, work),
  delete: (path) => own().delete(path),
  count: () => own().size,
  clear: () => own().clear(),
};

addEventListener("beforeunload", (event) => [...byUser.values()].some((each) => each.size) && event.preventDefault());
