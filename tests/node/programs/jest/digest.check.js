const { digest } = require('./digest.js');

test('digest', () => {
  for (let round = 0; round < 300; round++) expect(digest(100000)).toBeLessThan(1009);
});
