// A real OpenID provider on a free loopback port, whose address it prints. Any password signs in.
// Its arguments: a JSON file of each account's claims, read at every sign-in, and the client's id and secret.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [accounts, client_id, client_secret] = process.argv.slice(2);
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  // A native client may come back to any loopback port, and Veritally's is not yet known.
  clients: [{ client_id, client_secret, application_type: "native", redirect_uris: ["http://127.0.0.1/sso/callback"] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  jwks: { keys: [key] },
  cookies: { keys: ["only for tests"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...JSON.parse(readFileSync(accounts))[sub] }) }),
});
// Its pages ask for a web font, which a test must not fetch.
provider.use(async (context, next) => {
  if (context.path === "/favicon.ico") return void (context.status = 204);
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\([^)]*\);/g, "");
});
server.on("request", provider.callback());
console.log(issuer);
