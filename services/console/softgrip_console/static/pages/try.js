import { session, upload } from "../api.js";
import { band, chart, line, zip } from "../chart.js";
import { h } from "../dom.js";
import { fixed, newtons, precise, words } from "../format.js";
import { exportUnits, fields, file, form, more, number, select, text, when } from "../forms.js";
import { badge, card, choices, empty, figures, heading, message, table } from "../widgets.js";
import { steps } from "./pick.js";

export function tryPage(_, what = "photo") {
  const result = h("div.stack", { hidden: true });
  const tabs = choices([["Photo", "#/try/photo", what === "photo"], ["Instrument export", "#/try/export", what !== "photo"]]);
  return [
    heading("Try it", tabs),
    card(null, h("p.soft", "Nothing moves, and nothing is stored."), (what === "photo" ? photoForm : exportForm)(result)),
    result,
  ];
}

function photoForm(result) {
  const scales = { pixel: "Millimetres per pixel", marker: "An ArUco marker", distance: "Camera and distance", depth: "Camera and depth image", none: "None: ripeness only" };
  const required = true;
  return form(
    "Plan the picks",
    async ({ scale, ...values }) => plans(await upload("/try/photo", values)),
    [
      fields(
        file("Photo", "photo", { required, accept: "image/*" }),
        select("Crop", "crop", session.crops, "blueberry"),
        select("Scale", "scale", scales),
        when("scale", ["pixel"], number("One pixel, mm", "mm_per_px", { required, hint: "At the fruit's distance" })),
        when("scale", ["marker"], number("Marker's side, mm", "marker_mm", { required })),
        when("scale", ["distance"], number("Distance, mm", "distance_mm", { required })),
        when("scale", ["depth"], number("One depth unit, mm", "depth_scale_mm", { required }), file("Depth image", "depth", { required })),
        when("scale", ["distance", "depth"], file("Camera calibration", "camera", { required })),
      ),
      more(
        select("Gripper", "gripper", session.grippers, "rg2-ft"),
        select("Policy", "policy", { gentle: "Gentle", firm: "Firm" }),
        text("Hardness model", "hardness_model", { placeholder: "The crop's" }),
        file("Your own detector's boxes, as YOLO text", "boxes"),
      ),
    ],
    result,
  );
}

function plans({ fruits, models, annotated_jpeg_base64 }) {
  const rows = fruits.map((fruit, index) => ({ ...fruit, number: index + 1 }));
  const planned = rows.filter((fruit) => fruit.outcome === "planned");
  const figure = (name) => (fruit) => fixed(fruit.why.find((step) => step.name === name)?.value);
  return [
    card(
      fruits.length ? `${planned.length} of ${fruits.length} fruit would be picked` : null,
      h("img.frame", { src: `data:image/jpeg;base64,${annotated_jpeg_base64}`, alt: "The photo, with each fruit outlined and numbered" }),
      fruits.length
        ? table(
            rows,
            ["Fruit", (fruit) => fruit.number],
            ["Verdict", (fruit) => [badge(fruit.reason ? "refused" : "would_pick"), fruit.reason && h("small", `${words(fruit.reason)}: ${fruit.detail}`)]],
            ["Class", (fruit) => words(fruit.maturity)],
            ["Diameter mm", figure("diameter"), "number"],
            ["Hardness N", figure("hardness"), "number"],
            ["Limit N", figure("limit"), "number"],
            ["Target N", figure("target"), "number"],
          )
        : empty("No fruit was found", "Check the crop, and that the fruit is sharp and well lit."),
      h("small", models.join(", ")),
    ),
    planned.length > 0 && card(`Why this force, for fruit ${planned[0].number}`, steps(planned[0].why)),
  ];
}

function exportForm(result) {
  return form(
    "Fit and forecast",
    async (values) => (await upload("/try/export", values)).tests.map(examined),
    [
      file("Export", "export", { required: true, hint: "Time and force from a TA.XT, Instron, Zwick or Mecmesin tester, or a plain table" }),
      more(
        number("Fruit's diameter, mm", "diameter_mm", { hint: "To fit moduli instead of forces" }),
        select("Crop", "crop", session.crops, "tomato"),
        exportUnits(),
      ),
    ],
    result,
  );
}

function examined({ name, measured, peak_force_n, hold_start_s, hold_s, fits, forecast }) {
  const along = (curve, forces = curve.force_n) => zip(curve.time_s, forces);
  const axes = { x: "Time, s", y: "Force, N", share: fits.length ? 0.5 : 1 };
  const parameters = fits.flatMap((fit) => Object.entries(fit.parameters).map(([name, value]) => ({ ...fit, name, value })));
  return card(
    name,
    figures("facts", ["Peak", newtons(peak_force_n, 2)], ["Held from, s", fixed(hold_start_s, 2)], ["Held for, s", fixed(hold_s)]),
    h(
      "div.pair",
      chart(
        { title: "The test and its forecast", ...axes },
        line("The whole test", "ink", along(measured)),
        forecast && [band("Forecast, 90 %", "forecast", along(forecast, forecast.low_n), along(forecast, forecast.high_n)), line(null, "forecast", along(forecast))],
      ),
      fits.length > 0 &&
        chart(
          { title: "The hold and its fits", ...axes, fromZero: false },
          line("The hold", "ink", along(measured).filter(([time]) => time >= hold_start_s && time <= hold_start_s + hold_s)),
          fits.map((fit) => line(words(fit.model), fit.model, along(fit.curve))),
        ),
    ),
    !forecast && h("p.soft", "There is no forecast, because nothing is being pressed at the last row."),
    fits.length
      ? table(
          parameters,
          ["Model", (row) => words(row.model)],
          ["Parameter", (row) => h("code", row.name)],
          ["Value", (row) => precise(row.value), "number"],
          ["Standard deviation", (row) => precise(row.sd[row.name]), "number"],
          ["RMSE of the fit, N", (row) => precise(row.rmse_n), "number"],
        )
      : message("warn", "There is nothing to fit: the probe never stays still under load."),
  );
}
