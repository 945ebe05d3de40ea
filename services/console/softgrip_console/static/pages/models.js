import { get, post, session } from "../api.js";
import { h } from "../dom.js";
import { moment, words } from "../format.js";
import { fields, file, form, more, number, select, text, when } from "../forms.js";
import { action, badge, card, confirmed, empty, heading, notify, region, table } from "../widgets.js";
import { exportFields, startJob, tableFields } from "./dataset.js";
import { isOpen, jobTitle, KINDS, modelLink } from "./job.js";

export function modelsPage() {
  const models = region(() => get("/models"), (data) => versions(data.models, () => models.reload()), () => 5000);
  const jobs = region(() => get("/jobs"), (data) => listing(data.jobs), (data) => (data.jobs.some(isOpen) ? 1500 : 5000));
  return [
    heading("Models and jobs"),
    card("Models", models),
    session.may("TunerService/SubmitJob") && card("Train or tune", trainForm()),
    card("Jobs", jobs),
  ];
}

function versions(models, changed) {
  const ref = (model, version) => `${model.kind}/${model.name}@${version}`;
  async function rollBack(model) {
    const effect = h("p", `Every robot that uses it goes back to ${model.previous_version} within a second.`);
    if (!(await confirmed(`Roll back ${model.kind}/${model.name}?`, "Roll back", effect))) return;
    notify("good", `${(await post("/models/rollback", { model: ref(model, model.active_version) })).model} is in use again.`);
    changed();
  }
  const others = (model) => model.versions.filter((version) => version !== model.active_version).reverse();
  return table(
    models,
    ["Model", (model) => [h("strong", model.name), h("small", words(model.kind))]],
    ["In use", (model) => model.active_version && modelLink(ref(model, model.active_version), model.active_version)],
    ["Other versions", (model) => (others(model).length ? others(model).map((version) => [modelLink(ref(model, version), version), " "]) : "–")],
    session.may("TunerService/RollBackModel") && ["", (model) => model.previous_version && action("Roll back", () => rollBack(model)), "number"],
  );
}

function trainForm() {
  const hardness = ["hardness", "tune-rbf", "tune-bp", "tune-forest"];
  const tuning = Object.keys(KINDS).filter((kind) => kind.startsWith("tune-"));
  const required = true;
  return form("Start", startJob, [
    fields(
      select("Job", "kind", KINDS),
      text("Model's name", "name", { required, pattern: "[A-Za-z0-9][\\w.\\-]{0,63}", title: "Letters, digits, . _ and -", hint: "An existing name gets a new version" }),
      when("kind", ["hardness"], text("Calibrate from", "base", { placeholder: "Nothing: train anew", hint: "With under 100 fruit, name a model to adjust: blueberry" })),
      when("kind", ["vision"], select("Crop", "crop", session.crops, "blueberry")),
      when("kind", ["tune-colour"], text("Features", "features", { required, hint: "Columns, separated by commas" }), text("Response", "response", { required })),
      when("kind", tuning, number("Trials", "budget", { placeholder: "Ten for each factor" })),
      file("Data", "file", { required, hint: "For hardness, a table of diameter, thickness and rupture force. For photos or exports, a zip archive" }),
    ),
    more(text("Credit", "credit", { hint: "The data's origin and licence" }), when("kind", hardness, ...tableFields()), when("kind", ["relaxation", "tune-relaxation"], ...exportFields())),
  ]);
}

function listing(jobs) {
  if (!jobs.length) return empty("No jobs yet", "Training, tuning and comparing each appear here.");
  return table(
    jobs,
    ["Job", (job) => h("a", { href: `#/job/${job.job_id}` }, jobTitle(job))],
    ["Started", (job) => moment(job.submitted_at), "unbroken"],
    ["State", (job) => [badge(job.state), isOpen(job) && h("progress", { value: job.progress, "aria-label": "Progress" })]],
  );
}
