// @ts-check
// Drives the view counter's page in Chromium, at desktop and phone width. `.ci/browser` runs it.
// usage: node page.mjs VIEW_COUNTER CHROMIUM [PICTURE]

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

const [program, executablePath, picture] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
after(() => browser.close());

/** Starts the service, and opens a tab that fails the test on any error in the page.
 * @param {import("node:test").TestContext} context @param {string[]} flags @param {number} width */
async function open(context, flags, width) {
  const service = spawn(program, ["--listen", "127.0.0.1:0", ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const url = String(await once(service.stdout, "data")).replace("listening on ", "").trim();
  const tab = await browser.newPage({ viewport: { width, height: 800 } });
  /** @type {unknown[]} */
  const errors = [];
  tab.on("pageerror", (error) => errors.push(error));
  tab.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  context.after(async () => {
    await tab.close();
    service.kill();
    assert.deepEqual(errors, []);
  });
  return { url, tab };
}

/** The views in each bar, once the chart sums up this span.
 * @param {import("playwright-core").Page} tab @param {string} span */
async function bars(tab, span) {
  await tab.locator("#sum", { hasText: `in the last ${span}` }).waitFor();
  const titles = await tab.locator("#bars > *").evaluateAll((all) => all.map((bar) => bar.getAttribute("title")));
  return titles.map((title) => Number(title?.split(": ").at(-1)?.replaceAll(",", "")));
}

for (const width of [1200, 360]) {
  void test(`the demo opens with its history, and each span fits a width of ${width}`, async (context) => {
    const { url, tab } = await open(context, ["--demo"], width);
    await tab.goto(url);
    for (const [span, count] of Object.entries({ hour: 60, month: 30, day: 24 })) {
      if (span !== "hour") await tab.click(`#span-${span}`);
      const views = await bars(tab, span);
      assert.equal(views.length, count);
      assert.ok(views.slice(0, -1).every((some) => some > 0), `${span}: ${views.join()}`);
      await tab.locator("#trending li").nth(9).waitFor();
      assert.ok(await tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      assert.ok(((await tab.locator("#bars > *").first().boundingBox())?.width ?? 0) >= 2);
    }
    if (picture && width > 1000) {
      await tab.locator("#rate", { hasText: /\d/ }).waitFor();
      await tab.screenshot({ path: picture, fullPage: true });
    }
    await tab.click("#span-live");
    await tab.locator("#line[d^=M]").waitFor({ state: "attached" });
    assert.ok(await tab.locator("#bars").isHidden());
  });

  void test(`any page has a chart of its own, at a width of ${width}`, async (context) => {
    const { url, tab } = await open(context, ["--store", "memory", "--flush-ms", "20"], width);
    const odd = `/<img src=x>/../a&b=#+%41 ${"long".repeat(40)}`;
    for (const page of [odd, odd, "/quiet"]) {
      await fetch(`${url}/views/${encodeURIComponent(page.slice(1))}`, { method: "POST" });
    }
    /** @param {string} subject @param {number} total */
    const shows = async (subject, total) => {
      await tab.waitForFunction((text) => document.querySelector("#subject")?.textContent === text, subject);
      assert.equal((await bars(tab, "hour")).reduce((sum, some) => sum + some), total);
    };
    await tab.goto(url);
    await shows("all pages", 3);
    await tab.locator("#trending .name", { hasText: "long" }).click();
    await shows(odd, 2);
    await tab.reload();
    await shows(odd, 2);
    assert.ok(await tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    await tab.fill("#page", " quiet");
    await tab.press("#page", "Enter");
    await shows("/quiet", 1);
    await tab.click("#all-pages");
    await shows("all pages", 3);
    assert.equal(await tab.locator("img").count(), 0);
  });
}
