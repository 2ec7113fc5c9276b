// The pool of connections, to the server that PGHOST and its like name.
'use strict';

const { Pool } = require('pg');

module.exports = new Pool({ idleTimeoutMillis: 0 });
