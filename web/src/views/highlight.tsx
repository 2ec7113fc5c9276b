/** Colours one row of source. It knows only what JavaScript, Python and C look like at a glance. */

const KEYWORDS =
  "async|await|break|case|catch|class|const|continue|def|default|delete|do|elif|else|enum|except|" +
  "export|extends|finally|for|from|function|if|import|in|instanceof|interface|lambda|let|new|of|" +
  "raise|return|static|struct|switch|this|throw|try|typeof|var|void|while|with|yield";

const TOKEN = new RegExp(
  [
    /(?<comment>(?<![:\\])\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?: .*|\/|$)|(?<!\S)# .*)/.source,
    /(?<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`)/.source,
    /(?<number>(?<![\w$])(?:\d[\w.]*|true|false|null|undefined|True|False|None)\b)/.source,
    `(?<keyword>(?<![\\w$.])(?:${KEYWORDS})\\b)`,
  ].join("|"),
  "g",
);

export function highlight(text: string) {
  const pieces = [];
  let done = 0;
  for (const { 0: token, index, groups = {} } of text.matchAll(TOKEN)) {
    const kind = Object.keys(groups).find((name) => groups[name]);
    pieces.push(text.slice(done, index), <span class={kind}>{token}</span>);
    done = index + token.length;
  }
  return [...pieces, text.slice(done)];
}

/** Space as wide as the text before a column, tabs included. */
export const indentTo = (text: string, offset: number) =>
  text.slice(0, Math.max(offset, 0)).replace(/[^\t]/gu, " ");
