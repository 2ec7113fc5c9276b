// One child is there before the recorder, and one comes later.
'use strict';

const cluster = require('node:cluster');
const { once } = require('node:events');
const plain = require('./plain.js');
const { finish, pause } = require('./stage.js');

async function lead() {
  await once(cluster.fork({ SCENE: 'early' }), 'exit');
  await once(cluster.fork({ SCENE: 'late' }), 'exit');
  finish();
}

if (cluster.isPrimary) {
  lead();
} else {
  pause();
  plain(process.env.SCENE);
  pause();
  process.disconnect();
}
