// A person signs in through the provider, allows a client, runs a query, and mints and revokes a token.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { withPage } from "./chromium.mjs";

const host = process.argv[2];
const post = (path, body, headers) => fetch(host + path, { method: "POST", body, headers });

function sites(token) {
  const params = { name: "query_dataset", arguments: { dataset: "sites", query: { select: ["name"] } } };
  return post("/mcp", JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }), {
    Authorization: `Bearer ${token}`,
    Accept: "application/json, text/event-stream",
    "Content-Type": "application/json",
  });
}

async function assertSeesOwnRows(token) {
  assert.deepEqual((await (await sites(token)).json()).result.structuredContent.rows, [{ name: "Rival Yard" }]);
}

const client = createServer((_, response) => response.end("back")).listen(0, "127.0.0.1").unref();
await once(client, "listening");
const redirect = `http://127.0.0.1:${client.address().port}/back`;
const metadata = JSON.stringify({ client_name: "<i>Notes</i>", redirect_uris: [redirect] });
const { client_id } = await (await post("/oauth/register", metadata)).json();
const code_verifier = "v".repeat(50);
const code_challenge = createHash("sha256").update(code_verifier).digest("base64url");
const request = new URLSearchParams({ client_id, response_type: "code", code_challenge, code_challenge_method: "S256" });

await withPage(async (page) => {
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  await page.goto(`${host}/oauth/authorize?${request}`);
  await page.getByText("Continue with single sign-on").click();
  await page.fill("[name=login]", "user-2");
  await page.fill("[name=password]", "any");
  await press("Sign-in");
  await press("Continue");
  await page.getByRole("heading", { name: "Allow “<i>Notes</i>” to act as you?" }).waitFor();
  await press("Allow");
  await page.waitForURL(`${redirect}?*`);
  const code = new URL(page.url()).searchParams.get("code");
  const form = new URLSearchParams({ grant_type: "authorization_code", client_id, code, code_verifier });
  await assertSeesOwnRows((await (await post("/oauth/token", form)).json()).access_token);

  await page.goto(host);
  await page.getByText("<b>user-2</b>").waitFor();
  await page.getByRole("link", { name: "sites", exact: true }).click();
  await page.getByText("Query it").click();
  await page.getByLabel("Query").fill('{"select": ["name", "id"]}');
  await page.getByLabel("Query").press("Control+Enter");
  await page.locator("tbody").waitFor();
  assert.deepEqual(await page.locator("tbody td").allTextContents(), ["Rival Yard", "90"]);

  await page.getByRole("link", { name: "Settings" }).click();
  await page.getByLabel("Label").fill("nightly");
  await press("Create token");
  const token = await page.locator("#token pre").textContent();
  await assertSeesOwnRows(token);
  const row = page.getByRole("row", { name: "nightly" });
  await row.getByRole("button", { name: "Revoke" }).click();
  await row.waitFor({ state: "detached" });
  assert.equal((await sites(token)).status, 401);

  await page.getByRole("link", { name: "Audit log" }).click();
  await page.locator("tbody").waitFor();
  assert.equal(await page.locator("tr", { hasText: /query sites\s*ok 1 row/ }).count(), 3);
  await press("Sign out");
  await page.getByRole("heading", { name: "Sign in to" }).waitFor();
});
