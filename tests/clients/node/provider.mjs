// An OpenID provider whose users are named for their organisation, such as "user-1". Its one argument is the host's URL.
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1", () => {
  // Under another name than the host's, so that the two are different sites.
  const address = `localhost:${server.address().port}`;
  const provider = new Provider(`http://${address}`, {
    clients: [
      { client_id: "host", client_secret: "s3cret +/%", redirect_uris: [`${process.argv[2]}/console/sign-in/callback`] },
    ],
    claims: { openid: ["sub"], work: ["org", "name"] },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, name: `<b>${sub}</b>`, org: Number(sub.split("-")[1]) }),
    }),
  });
  server.on("request", provider.callback());
  console.log(`listening on ${address}`);
});
