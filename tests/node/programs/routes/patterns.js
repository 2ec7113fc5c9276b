// node patterns.js FRAMEWORK: requests whose paths could be taken for their patterns.
"use strict";
const { listen, load } = require("./work");

const MOUNTED = ["/myApi/x/1", "/MYAPI/x/1", "/t/secret@example.com/x/1", "/t/t/x/1", "/Two/secret/x/1"];

// Some versions of Express 5 do not keep the path at which a layer is mounted.
async function withExpress(express, keepsPaths = true) {
  const app = express();
  for (const path of ["/myApi", /^\/t\/[^/]+/, ["/one", "/two/:name"]]) {
    app.use(path, express.Router().get("/x/:id", (request, response) => response.end()));
  }
  if (!keepsPaths) for (const layer of app.router.stack) delete layer.rawPath;
  load(await listen(app), MOUNTED.map((path) => `GET ${path}`), 1);
}

async function withFastify() {
  const app = require("fastify")();
  const refuse = async (request, reply) => reply.code(401).send();
  app.get("/users/:name", { onRequest: refuse }, async () => "");
  app.register(async (part) => part.post("/:key", { bodyLimit: 1 }, async () => ""), { prefix: "/small" });
  await app.listen({ port: 0, host: "127.0.0.1" });
  load(app.server, ["GET /users/secret", "POST /small/secret", "GET /nowhere/1"], 1);
}

const starters = {
  express4: () => withExpress(require("express4")),
  express5: () => withExpress(require("express")),
  earlyExpress5: () => withExpress(require("express"), false),
  fastify: withFastify,
};
starters[process.argv[2]]();
