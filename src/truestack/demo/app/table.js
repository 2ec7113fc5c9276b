// Parses tab-separated text into rows whose cells are read by name: `row.status`.
'use strict';

class Row {
  constructor(cells) {
    this.cells = cells;
  }
}

function defineColumns(header) {
  header.split('\t').forEach((name, index) => {
    Object.defineProperty(Row.prototype, name, {
      configurable: true,
      get() {
        return this.cells[index];
      },
    });
  });
}

function parseRow(line) {
  return new Row(line.split('\t'));
}

function parseTable(text) {
  const [header, ...lines] = text.split('\n');
  defineColumns(header);
  return lines.map(parseRow);
}

module.exports = { parseTable };
