// An admin edits an agent, chats with it, approves a tool, stops a turn, and reads the ledger.
import assert from "node:assert/strict";
import { withPage } from "./chromium.mjs";

const [host, token] = process.argv.slice(2);

await withPage(async (page) => {
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  await page.goto(`${host}/console/agents`);
  await page.fill("[name=token]", token);
  await press("Sign in");
  await page.getByRole("heading", { name: "The <clerk>" }).waitFor();
  await page.getByRole("link", { name: "Edit" }).click();

  await page.getByLabel("Persona").fill("You are terse.\nVery.");
  await page.check("[name='tools.1.remove']");
  await page.getByText("Attach an endpoint").click();
  await page.fill("[name='tools.4.name']", "jobs");
  await page.selectOption("[name='tools.4.endpoint']", "dataset.jobs");
  await page.fill("[name='tools.4.description']", "The jobs.");
  await page.getByLabel("An answer needs a tool's result").check();
  await press("Save a new version");
  await page.getByText("Version 2 of clerk").waitFor();

  await page.locator("#manifest").getByRole("link", { name: "Chat" }).click();
  await page.getByLabel("Message").fill("Pay for the first job.");
  await page.getByLabel("Message").press("Enter");
  await page.locator(".question", { hasText: '{"cents":5}' }).waitFor();
  assert.deepEqual(await page.locator(".call summary").allTextContents(), ["jobs done", "settle running"]);
  await press("Approve");
  assert.equal(await page.locator(".theirs").textContent(), "<i>Paid</i>");

  await page.getByLabel("Message").fill("And the next.");
  await press("Send");
  const ledger = () => page.request.get(`${host}/console/ledger`).then((response) => response.text());
  while (!(await ledger()).includes(">unfinished<"));
  await press("Stop");
  await page.getByText("You stopped it.").waitFor();
  while (!(await ledger()).includes(">cancelled<"));

  await page.getByRole("link", { name: "Ledger" }).click();
  await page.locator("tr", { hasText: /clerk version 2\s*grounded 2 calls/ }).waitFor();
});
