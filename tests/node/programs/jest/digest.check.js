const { budget } = require('../clock.js');
const { digest } = require('./digest.js');

test('digest', () => {
  for (const spent = budget(400); !spent(); ) expect(digest(100000)).toBeLessThan(1009);
});
