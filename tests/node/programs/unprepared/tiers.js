// Runs a new copy of one chain of calls in each tier: first as callers, then as the running code.
'use strict';

const { readFileSync } = require('node:fs');
const { setFlagsFromString } = require('node:v8');
const { compileFunction } = require('node:vm');
const { hold, repeat } = require('./stage.js');

const CHAIN = readFileSync(require.resolve('./chain.js'), 'utf8');

setFlagsFromString('--allow-natives-syntax');
const intrinsic = (name) => new Function('f', `%${name}(f)`);
const neverOptimize = intrinsic('NeverOptimizeFunction');

function optimize(how, chain) {
  Object.values(chain).forEach(intrinsic('PrepareFunctionForOptimization'));
  // Maglev inlines only the calls that it has seen often.
  for (let i = 0; i < 20; i++) chain.outer('', 2);
  intrinsic(how)(chain.outer);
  chain.outer('', 2);
}

function run_interpreter(chain) {
  setFlagsFromString('--no-sparkplug');
  Object.values(chain).forEach(neverOptimize);
  chain.outer('interpreter', 2);
  repeat(() => chain.outer('', 1e5));
  setFlagsFromString('--sparkplug');
}

function run_sparkplug(chain) {
  Object.values(chain).forEach(neverOptimize);
  chain.outer('', 2);
  Object.values(chain).forEach(intrinsic('CompileBaseline'));
  chain.outer('sparkplug', 2);
  repeat(() => chain.outer('', 1e5));
}

function run_maglev(chain) {
  setFlagsFromString('--no-turbofan');
  optimize('OptimizeMaglevOnNextCall', chain);
  chain.outer('maglev', 2);
  repeat(() => chain.outer('', 1e5));
}

function run_turbofan(chain) {
  optimize('OptimizeFunctionOnNextCall', chain);
  chain.outer('turbofan', 2);
  repeat(() => chain.outer('', 1e5));
}

module.exports = function tiers() {
  const hasMaglev = parseInt(process.versions.node) >= 24;
  [hold, repeat].forEach(neverOptimize);
  for (const run of [run_interpreter, run_sparkplug, run_turbofan, ...(hasMaglev ? [run_maglev] : [])]) {
    // Under one name, the copies would share their bytecode.
    const copy = { exports: null };
    compileFunction(CHAIN, ['module', 'require'], { filename: `/nowhere/${run.name}.js` })(copy, require);
    run(copy.exports);
  }
};
