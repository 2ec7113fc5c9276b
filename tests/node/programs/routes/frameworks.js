// node frameworks.js FRAMEWORK ROUNDS: serves the same routes with each, and loads itself.
"use strict";
const { handlerFor, listen, load } = require("./work");

const [framework, rounds] = process.argv.slice(2);
const work = Object.fromEntries(
  ["forUser", "forOrder", "forRepo", "forFailure"].map((name) => [name, handlerFor(name)]),
);
// The name in the second is also the fixed word before it.
const LINES = [
  "GET /users/ann{N}",
  "GET /api/orgs/orgs/repos/r{N}",
  "GET /api/orgs/o%20{N}/repos/r{N}",
  "POST /shop/orders",
  "GET /api/orgs/o{N}/fails",
  "GET /nowhere/{N}",
];

async function fail() {
  await work.forFailure();
  throw new Error("planned");
}

function withExpress(express) {
  const serve = (handler) => (request, response, next) =>
    handler().then((text) => response.send(text), next);
  const [app, shop, api, org] = [express(), express(), express.Router(), express.Router()];
  app.use(express.json());
  app.get("/users/:id", serve(work.forUser));
  org.get("/repos/:repo", serve(work.forRepo));
  org.get("/fails", serve(fail));
  app.use("/api", api.use("/orgs/:org", org));
  app.use("/shop", shop.use("/orders", express.Router().post("/", serve(work.forOrder))));
  app.use((error, request, response, next) => response.status(500).end());
  return listen(app);
}

async function withFastify() {
  const app = require("fastify")();
  app.get("/users/:id", work.forUser);
  app.post("/shop/orders", work.forOrder);
  app.register(async (org) => org.get("/repos/:repo", work.forRepo).get("/fails", fail), {
    prefix: "/api/orgs/:org",
  });
  await app.listen({ port: 0, host: "127.0.0.1" });
  return app.server;
}

async function withNest() {
  require("reflect-metadata");
  const { Controller, Get, Module, Post } = require("@nestjs/common");
  const { NestFactory } = require("@nestjs/core");
  function controller(prefix, verb, path, handler) {
    class Handler {
      handle() {
        return handler();
      }
    }
    const method = Object.getOwnPropertyDescriptor(Handler.prototype, "handle");
    verb(path)(Handler.prototype, "handle", method);
    Controller(prefix)(Handler);
    return Handler;
  }
  class App {}
  const controllers = [
    controller("users", Get, ":id", work.forUser),
    controller("shop", Post, "orders", work.forOrder),
    controller("api/orgs/:org", Get, "repos/:repo", work.forRepo),
    controller("api/orgs/:org", Get, "fails", fail),
  ];
  Module({ controllers })(App);
  return (await NestFactory.create(App, { logger: false })).listen(0, "127.0.0.1");
}

const starters = {
  express4: () => withExpress(require("express4")),
  express5: () => withExpress(require("express")),
  fastify: withFastify,
  nest: withNest,
};
starters[framework]().then((server) => load(server, LINES, Number(rounds)));
