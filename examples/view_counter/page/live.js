// @ts-check

/**
 * @typedef {{ page: string, views: number, sharded: boolean }} Row
 * @typedef {{ uptime: number, views: number, refused: number, total: number | null,
 *   pages: number | null, max_pages: number, sharded: number, demo: boolean, top: Row[] }} Feed
 * @typedef {{ at: number, rate: number }} Point `at` is in seconds, by the browser's clock.
 */

const CHART_SECONDS = 60;
const POLL_MS = 1000;
const TIMEOUT_MS = 10_000;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @type {Point[][]} One list for each unbroken connection, so that an outage shows as a gap. */
let runs = [];
/** @type {Feed | undefined} */
let previous;

/** @param {string} selector @param {ParentNode} root */
function find(selector, root = document) {
  return /** @type {HTMLElement} */ (root.querySelector(selector));
}

/** Leaves equal text alone, which keeps a selection and spares screen readers a repeat.
 * @param {HTMLElement} element @param {string} text */
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Spells out characters that would hide or reorder the rest of a name.
 * @param {string} page */
function visible(page) {
  return page.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\ufeff]/gu, encodeURIComponent);
}

/** @param {Row[]} top */
function showTop(top) {
  const list = find("#top");
  const template = /** @type {HTMLTemplateElement} */ (find("#row"));
  while (list.children.length > top.length) list.lastElementChild?.remove();
  while (list.children.length < top.length) list.append(find("li", template.content).cloneNode(true));
  top.forEach(({ page, views, sharded }, index) => {
    const row = /** @type {HTMLElement} */ (list.children[index]);
    write(find(".name", row), visible(page));
    write(find(".count", row), whole.format(views));
    find(".name", row).title = visible(page);
    find(".badge", row).hidden = !sharded;
    row.style.setProperty("--share", `${(100 * views) / top[0].views}%`);
  });
  list.style.setProperty("--digits", `${whole.format(top[0]?.views ?? 0).length}ch`);
}

/** @param {number} now */
function showChart(now) {
  runs = runs.map((run) => run.filter(({ at }) => now - at <= CHART_SECONDS));
  runs = runs.filter((run, index) => run.length > 0 || index === runs.length - 1);
  const peak = Math.max(10, ...runs.flat().map(({ rate }) => rate));
  const step = 2 * 10 ** Math.floor(Math.log10(peak / 2));
  const ceiling = Math.ceil(peak / step) * step;
  let line = "";
  let area = "";
  for (const run of runs.filter(({ length }) => length > 0)) {
    const xs = run.map(({ at }) => CHART_SECONDS - (now - at));
    const points = run.map(({ rate }, index) => `${xs[index]} ${100 - (100 * rate) / ceiling}`);
    line += `M${points.join("L")}h0`;
    area += `M${xs[0]} 100L${points.join("L")}V100Z`;
  }
  find("#line").setAttribute("d", line);
  find("#area").setAttribute("d", area);
  write(find("#y-top"), short.format(ceiling));
  write(find("#y-middle"), short.format(ceiling / 2));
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
  write(find("#status"), feed.demo ? "Live, with demo traffic" : "Live");
  write(find("#views"), feed.total === null ? "–" : whole.format(feed.total));
  write(find("#pages"), feed.pages === null ? "–" : whole.format(feed.pages));
  write(find("#sharded"), whole.format(feed.sharded));
  const [limit, refused] = [feed.max_pages, feed.refused].map(whole.format);
  write(find("#full"), `No room for new pages: the limit is ${limit}. Views refused: ${refused}.`);
  find("#full").hidden = (feed.pages ?? 0) < feed.max_pages;
  find("#down").hidden = feed.pages !== null;
  find("#empty").hidden = feed.pages !== 0;
  showTop(feed.top);
}

/** @returns {Promise<Feed | undefined>} */
async function load() {
  try {
    const response = await fetch("live.json", { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}

async function poll() {
  const feed = await load();
  const now = performance.now() / 1000;
  setTimeout(poll, POLL_MS);
  if (feed) {
    showFeed(feed, now);
  } else {
    write(find("#status"), "Connection lost. Retrying…");
    write(find("#rate"), "–");
  }
  previous = feed;
  document.body.classList.toggle("lost", !feed);
  showChart(now);
}

write(find("#try"), `curl -X POST ${new URL("views/hello", location.href)}`);
void poll();
