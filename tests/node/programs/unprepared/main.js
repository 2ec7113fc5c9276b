// node main.js SCENE...: plays each, named by its file, once a recorder is ready.
'use strict';

const { finish, pause } = require('./stage.js');

async function play(scenes) {
  pause();
  for (const scene of scenes) await require(`./${scene}.js`)();
  finish();
}

play(process.argv.slice(2));
