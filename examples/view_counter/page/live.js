// @ts-check
// Polls the service, and shows what the address's fragment selects: a span, and perhaps one page.

import { LIVE_SECONDS, showHistory, showRate } from "./chart.js";
import { find, load, resize, visible, whole, write } from "./dom.js";

/**
 * @typedef {{ page: string, views: number, sharded?: boolean }} Row
 * @typedef {{ uptime: number, views: number, refused: number, total: number | null,
 *   pages: number | null, max_pages: number, sharded: number, demo: boolean, history: boolean,
 *   top: Row[] }} Feed
 * @typedef {import("./chart.js").Span | "live"} Choice
 */

const FEED_MS = 1000;
const HISTORY_MS = 2000;
const ROWS = 12;

/** @type {Record<Choice, string>} */
const TITLES = { live: "Views a second", hour: "Views a minute", day: "Views an hour", month: "Views a day" };

/** @type {import("./chart.js").Point[][]} One list for each unbroken connection, so that an outage shows as a gap. */
let runs = [];
/** @type {Feed | undefined} */
let previous;
let hasHistory = true;

/** The live rate is of all pages, and is all that a build without history has.
 * @returns {{ span: Choice, page: string | null }} */
function selection() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const asked = hasHistory ? (fragment.get("span") ?? "") : "live";
  const span = Object.hasOwn(TITLES, asked) ? /** @type {Choice} */ (asked) : "hour";
  return { span, page: span === "live" ? null : fragment.get("page") };
}

/** @param {Choice} span @param {string | null} page */
function link(span, page) {
  return `#${new URLSearchParams(page === null || span === "live" ? { span } : { span, page })}`;
}

/** The live rate has no periods, so it goes with the hour's. */
function historySpan() {
  const { span } = selection();
  return span === "live" ? "hour" : span;
}

/** @param {string} selector @param {Row[]} rows */
function showList(selector, rows) {
  const list = find(selector);
  resize(list, rows.length, "#row").forEach((row, index) => {
    const { page, views, sharded } = rows[index];
    const name = find(".name", row);
    write(name, visible(page));
    name.title = visible(page);
    if (hasHistory) name.setAttribute("href", link(historySpan(), page));
    write(find(".count", row), whole.format(views));
    find(".badge", row).hidden = !sharded;
    row.style.setProperty("--share", `${(100 * views) / rows[0].views}%`);
  });
  list.style.setProperty("--digits", `${whole.format(rows[0]?.views ?? 0).length}ch`);
}

function showSelection() {
  const { span, page } = selection();
  document.body.classList.toggle("live", span === "live");
  document.body.classList.toggle("no-history", !hasHistory);
  write(find("#title"), TITLES[span]);
  write(find("#subject"), page === null ? "all pages" : visible(page));
  write(find("#trending-span"), historySpan());
  find("#all-pages").hidden = page === null;
  find("#all-pages").setAttribute("href", link(span, null));
  for (const choice of /** @type {Choice[]} */ (Object.keys(TITLES))) {
    find(`#span-${choice}`).setAttribute("href", link(choice, page));
    find(`#span-${choice}`).ariaCurrent = String(choice === span);
  }
  if (span === "live") showRate(runs, performance.now() / 1000);
}

/** @param {Feed} feed @param {number} now */
function showFeed(feed, now) {
  // Figures that went down mean a restart, across which there is no rate.
  if (previous && feed.uptime > previous.uptime && feed.views >= previous.views) {
    const rate = (feed.views - previous.views) / (feed.uptime - previous.uptime);
    runs.at(-1)?.push({ at: now, rate });
    write(find("#rate"), whole.format(rate));
  } else {
    runs.push([]);
  }
  hasHistory = feed.history;
  write(find("#status"), feed.demo ? "Live, with demo traffic" : "Live");
  write(find("#views"), feed.total === null ? "–" : whole.format(feed.total));
  write(find("#pages"), feed.pages === null ? "–" : whole.format(feed.pages));
  write(find("#sharded"), whole.format(feed.sharded));
  const [limit, refused] = [feed.max_pages, feed.refused].map(whole.format);
  write(find("#full"), `No room for new pages: the limit is ${limit}. Views refused: ${refused}.`);
  find("#full").hidden = (feed.pages ?? 0) < feed.max_pages;
  find("#down").hidden = feed.pages !== null;
  find("#empty").hidden = feed.pages !== 0;
  showList("#top", feed.top);
}

async function refreshFeed() {
  /** @type {Feed | undefined} */
  const feed = await load("live.json");
  const now = performance.now() / 1000;
  if (feed) {
    showFeed(feed, now);
  } else {
    write(find("#status"), "Connection lost. Retrying…");
    write(find("#rate"), "–");
  }
  previous = feed;
  document.body.classList.toggle("lost", !feed);
  runs = runs.map((run) => run.filter(({ at }) => now - at <= LIVE_SECONDS));
  runs = runs.filter((run, index) => run.length > 0 || index === runs.length - 1);
  showSelection();
}

async function refreshChart() {
  const [asked, { span, page }] = [location.hash, selection()];
  if (span === "live") return;
  // The page goes in the query, because the browser would resolve a `..` in a path.
  const query = new URLSearchParams(page === null ? { span } : { span, page });
  /** @type {import("./chart.js").History | undefined} */
  const history = await load(`history?${query}`);
  if (history && asked === location.hash) showHistory(history);
}

async function refreshTrending() {
  if (!hasHistory) return;
  const span = historySpan();
  /** @type {Row[] | undefined} */
  const rows = await load(`trending?span=${span}&n=${ROWS}`);
  if (!rows || span !== historySpan()) return;
  showList("#trending", rows);
  find("#quiet").hidden = rows.length > 0;
}

/** @param {() => Promise<void>} refresh @param {number} pause */
async function poll(refresh, pause) {
  await refresh().finally(() => setTimeout(poll, pause, refresh, pause));
}

addEventListener("hashchange", () => {
  // Until the new figures come, the old ones would stand under the wrong title.
  showHistory(undefined);
  if (find("#trending-span").textContent !== historySpan()) showList("#trending", []);
  showSelection();
  find("#history").scrollIntoView({ block: "nearest" });
  void refreshChart();
  void refreshTrending();
});

find("#finder").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = /** @type {HTMLInputElement} */ (find("#page")).value.trim();
  location.hash = link(historySpan(), typed === "" ? null : typed.replace(/^\/?/, "/"));
});

write(find("#try"), `curl -X POST ${new URL("views/hello", location.href)}`);
showSelection();
void poll(refreshFeed, FEED_MS);
void poll(refreshChart, HISTORY_MS);
void poll(refreshTrending, HISTORY_MS);
