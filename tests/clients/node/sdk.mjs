// The official SDK signs in through OAuth, lists the tools, and calls in parallel each time that its token has expired.
// Arguments: the host's URL and an end-user token.
import { setTimeout as sleep } from "node:timers/promises";
import { auth } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [host, token] = process.argv.slice(2);
const serverUrl = new URL("/mcp", host);
const redirectUrl = "http://127.0.0.1:9/back";
const kept = { consents: 0 };

// Stands for the person at the browser.
async function allow(url) {
  const post = (to, fields, headers) => fetch(to, { method: "POST", body: new URLSearchParams(fields), headers, redirect: "manual" });
  const cookie = (await post(`${host}/console/sign-in`, { token })).headers.get("set-cookie").split(";")[0];
  const csrf = (await (await fetch(url, { headers: { cookie } })).text()).match(/name="csrf" value="([^"]*)"/)[1];
  const back = await post(url, { csrf, decision: "allow" }, { cookie });
  kept.code = new URL(back.headers.get("location")).searchParams.get("code");
  kept.consents += 1;
}

const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "Test", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  redirectToAuthorization: allow,
};
await auth(authProvider, { serverUrl });
await auth(authProvider, { serverUrl, authorizationCode: kept.code });

const client = new Client({ name: "test", version: "1" });
await client.connect(new StreamableHTTPClientTransport(serverUrl, { authProvider }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const counts = [];
for (let round = 0; round < 3; round += 1) {
  await sleep(kept.tokens.expires_in * 1000 + 1100);
  const call = () => client.callTool({ name: "query_dataset", arguments: { dataset: "sites", query: {} } });
  counts.push(...(await Promise.all([call(), call()])).map((result) => result.structuredContent.rowCount));
}
await client.close();
console.log(JSON.stringify({ tools, counts, consents: kept.consents }));
