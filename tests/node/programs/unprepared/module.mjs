import { hold } from './stage.js';

export function inModule() {
  return hold('module') + 1;
}
