// A real tRPC server in the shape that Cortex's management API is assumed to have. Its kinds of auth are made up.
import { initTRPC, TRPCError } from "@trpc/server";
import { createHTTPServer } from "@trpc/server/adapters/standalone";
import { z } from "zod";

const SENTENCES = { en: "This agent is read-only.", fr: "Cet agent est en lecture seule." };

const agents = {
  a1: { id: "a1", name: "support", greeting: { en: "Hello", fr: "Bonjour" }, auth: { kind: "server", server: "shop" } },
  locked: { id: "locked", greeting: {}, auth: null },
};

const t = initTRPC.create({
  errorFormatter({ shape, error, ctx }) {
    const detail = error.cause?.detail;
    return detail ? { ...shape, data: { ...shape.data, detail, refusal: SENTENCES[ctx["accept-language"]] } } : shape;
  },
});

const procedure = t.procedure.use(({ ctx, next }) => {
  if (ctx.authorization !== "Bearer cortex_mgmt_test") {
    throw new TRPCError({ code: "UNAUTHORIZED", message: `unknown key ${ctx.authorization}` });
  }
  return next();
});

const settings = z.strictObject({
  id: z.string(),
  greeting: z.record(z.string(), z.string()).optional(),
  auth: z
    .discriminatedUnion("kind", [
      z.strictObject({ kind: z.literal("jwks"), url: z.string() }),
      z.strictObject({ kind: z.literal("server"), server: z.string() }),
    ])
    .nullish(),
});

const router = t.router({
  agents: {
    get: procedure.input(z.strictObject({ id: z.string() })).query(({ input }) => agents[input.id]),
    saveSettings: procedure.input(settings).mutation(({ input: { id, ...patch } }) => {
      if (id === "locked") {
        const cause = { detail: { error: "read_only", fields: Object.keys(patch) } };
        throw new TRPCError({ code: "FORBIDDEN", message: "read_only", cause });
      }
      Object.assign(agents[id], patch);
    }),
  },
  probe: {
    caller: procedure.input(z.void()).query(({ ctx }) => ({ language: ctx["accept-language"], zone: ctx["x-cortex-timezone"] })),
    echo: procedure.input(z.unknown()).query(({ input }) => input),
    touch: procedure.input(z.void()).mutation(() => {}),
  },
});

const server = createHTTPServer({ router, basePath: "/api/trpc/", createContext: ({ req }) => req.headers });
server.listen(0, "127.0.0.1", () => console.log(`the tRPC server listens on 127.0.0.1:${server.address().port}`));
