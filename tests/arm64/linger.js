// node -r linger.js ...: keeps the process's memory for a recorder that has fallen behind.
process.on('exit', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000));
