"""V8, as in Node and Deno."""
