// Opens pages in Chromium as a reader would. Usage: node browser.js CHROMIUM PAGE...
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

import axe from "axe-core";
import { chromium } from "playwright-core";

/** Walks the slider with the keyboard: each stop must show its own row of the table. */
async function checkSlider(page) {
  const rows = await page.$$eval(".runs tbody tr", (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
  );
  const slider = page.getByRole("slider");
  await slider.press("Home");
  const top = (await slider.boundingBox()).y + (await page.evaluate(() => scrollY));
  for (const [added, total, figure] of rows) {
    assert.equal(await slider.getAttribute("aria-valuetext"), `${added} (${total} in all)`);
    const headline = await page.locator("h1:visible").innerText();
    assert.ok(headline.includes(added) && headline.includes(figure), headline);
    assert.ok((await page.locator(".figures:visible").innerText()).includes(figure));
    assert.equal(await page.locator(".tall:visible g:not([hidden])").count(), 1);
    assert.equal((await slider.boundingBox()).y + (await page.evaluate(() => scrollY)), top);
    await slider.press("ArrowRight");
  }
}

async function check(browser, file, width, colorScheme) {
  const page = await browser.newPage({ viewport: { width, height: 900 }, colorScheme });
  const url = pathToFileURL(file).href;
  const troubles = [];
  page.on("request", (request) => request.url() !== url && troubles.push(request.url()));
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => troubles.push(message.text()));
  await page.goto(url);
  if (await page.locator(".runs").count()) await checkSlider(page);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  assert.deepEqual(troubles, []);
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
  assert.deepEqual(
    violations.map((violation) => `${violation.id}: ${violation.nodes[0].html}`),
    [],
  );
  await page.close();
  console.log(`ok ${file} at ${width} px, ${colorScheme}`);
}

const [executablePath, ...files] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
try {
  for (const file of files) {
    await check(browser, file, 1280, "light");
    await check(browser, file, 360, "dark");
  }
} finally {
  await browser.close();
}
