// node threads.js COUNT: that many threads of libuv's pool, all busy at once.
'use strict';

const { pbkdf2 } = require('node:crypto');

process.env.UV_THREADPOOL_SIZE = process.argv[2];
for (let task = 0; task < Number(process.argv[2]); task++) {
  pbkdf2('password', 'salt', 100_000, 64, 'sha512', () => {});
}
