// @ts-check
// Draws the chart: bars for a history, and a line for the live rate.

import { find, resize, whole, write } from "./dom.js";

/**
 * @typedef {"hour" | "day" | "month"} Span
 * @typedef {{ span: Span, points: { start: number, views: number }[] }} History
 * @typedef {{ at: number, rate: number }} Point `at` is in seconds, by the browser's clock.
 */

export const LIVE_SECONDS = 60;

const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** Days begin at midnight in UTC, so their dates are shown in UTC too. */
const labels = {
  hour: new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" }),
  day: new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" }),
  month: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" }),
};

/** Labels the axes, and returns the value at the top.
 * @param {number[]} values @param {string[]} xs */
function showAxes(values, xs) {
  const peak = Math.max(10, ...values);
  const step = 2 * 10 ** Math.floor(Math.log10(peak / 2));
  const ceiling = Math.ceil(peak / step) * step;
  write(find("#y-top"), short.format(ceiling));
  write(find("#y-middle"), short.format(ceiling / 2));
  xs.forEach((text, index) => write(find(`.x :nth-child(${index + 1})`), text));
  return ceiling;
}

/** @param {History | undefined} history */
export function showHistory(history) {
  const points = history?.points ?? [];
  const times = points.map(({ start }) => labels[history?.span ?? "hour"].format(1000 * start));
  const views = points.map((point) => point.views);
  const ceiling = showAxes(views, [0, times.length >> 1, -1].map((index) => times.at(index) ?? ""));
  resize(find("#bars"), points.length, "#bar").forEach((bar, index) => {
    bar.style.setProperty("--share", `${(100 * views[index]) / ceiling}%`);
    bar.title = `${times[index]}: ${whole.format(views[index])}`;
  });
  const total = views.reduce((sum, some) => sum + some, 0);
  const summary = history && `${whole.format(total)} in the last ${history.span}`;
  write(find("#sum"), summary ?? "");
  find("#bars").ariaLabel = summary ?? "No history to show";
}

/** @param {Point[][]} runs One list for each unbroken connection. @param {number} now */
export function showRate(runs, now) {
  const ceiling = showAxes(runs.flat().map(({ rate }) => rate), ["60 s ago", "30 s", "now"]);
  let line = "";
  let area = "";
  for (const run of runs.filter(({ length }) => length > 0)) {
    const xs = run.map(({ at }) => LIVE_SECONDS - (now - at));
    const points = run.map(({ rate }, index) => `${xs[index]} ${100 - (100 * rate) / ceiling}`);
    line += `M${points.join("L")}h0`;
    area += `M${xs[0]} 100L${points.join("L")}V100Z`;
  }
  find("#line").setAttribute("d", line);
  find("#area").setAttribute("d", area);
  write(find("#sum"), "");
}
