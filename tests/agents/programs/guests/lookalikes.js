// Makes a file and a folder whose names are like those of a dump.
const fs = require("node:fs");
const { Database } = require("bun:sqlite");

fs.mkdirSync(".debug");
fs.mkdirSync("./.debug/jit");
new Database("jit-1.db").run("create table kept (value)");
console.log("survived", fs.readdirSync(".debug"), fs.existsSync("jit-1.db"));
