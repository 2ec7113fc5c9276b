// Prints what TypeScript's parser knows of each anonymous function that is an argument of a call.
const fs = require("node:fs");
const ts = require(process.argv[2]);

function declaredName(fn) {
  if (ts.isConstructorDeclaration(fn)) return fn.parent.name?.text;
  const isBound = ts.isVariableDeclaration(fn.parent) && fn.parent.initializer === fn;
  const name = fn.name ?? (isBound ? fn.parent.name : undefined);
  return name && ts.isIdentifier(name) ? name.text : undefined;
}

function describe(fn, source) {
  const callee = fn.parent.expression;
  const opening = fn.getChildren(source).find((each) => each.kind === ts.SyntaxKind.OpenParenToken);
  const outer = ts.findAncestor(fn.parent, ts.isFunctionLike);
  return {
    // Where V8 puts it.
    start: (ts.isArrowFunction(fn) ? fn : opening).getStart(source),
    callee: ts.isPropertyAccessExpression(callee) ? callee.name.text : (callee.text ?? null),
    outer: (outer && declaredName(outer)) ?? null,
  };
}

const found = {};
for (const file of process.argv.slice(3)) {
  const source = ts.createSourceFile(file, fs.readFileSync(file, "utf8"), "latest", true);
  found[file] = [];
  (function visit(node) {
    const isAnonymous = ts.isArrowFunction(node) || (ts.isFunctionExpression(node) && !node.name);
    if (isAnonymous && ts.isCallExpression(node.parent) && node.parent.expression !== node) {
      found[file].push(describe(node, source));
    }
    ts.forEachChild(node, visit);
  })(source);
}
console.log(JSON.stringify(found));
