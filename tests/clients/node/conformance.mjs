// Runs scenarios of the MCP conformance suite through a proxy that adds a token. Arguments: a URL, the token, the scenarios.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { promisify } from "node:util";

const [url, token, ...scenarios] = process.argv.slice(2);
const proxy = createServer((asked, answer) => {
  const options = { method: asked.method, headers: { ...asked.headers, authorization: `Bearer ${token}` } };
  asked.pipe(request(url, options, (given) => given.pipe(answer.writeHead(given.statusCode, given.headers))));
});
await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
for (const scenario of scenarios) {
  const command = ["server", "--url", `http://127.0.0.1:${proxy.address().port}/mcp`, "--scenario", scenario];
  const { stdout } = await promisify(execFile)("node_modules/.bin/conformance", command);
  console.log(scenario, stdout.match(/Passed: .*/)[0]);
}
