// Starts the hooks of `record --async` in one isolate. native/node_inject.c runs this before any of
// the program's code, and before Node has applied its options.
//
// The other scripts are like CommonJS modules, in no cache of Node's. `require("native")` gives them
// the functions of native/node_bridge.c.
(function startHooks(native) {
  "use strict";
  const { getBuiltinModule } = process;
  const { compileFunction } = getBuiltinModule("vm");
  const loaded = new Map([["native", native]]);

  function require(name) {
    if (name.startsWith("node:")) return getBuiltinModule(name);
    if (!loaded.has(name)) {
      const module = { exports: {} };
      const bare = name.replace("./", "");
      const options = { filename: `node:truestack/${bare}` };
      compileFunction(native.readScript(bare), ["require", "module"], options)(require, module);
      loaded.set(name, module.exports);
    }
    return loaded.get(name);
  }

  require("./hooks").start(() => {
    require("./callbacks");
    require("./labels");
  });
});
