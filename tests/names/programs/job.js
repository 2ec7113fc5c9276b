const { budget } = require(process.env.CLOCK);

if (process.argv[3]) process.title = process.argv[3];
for (const spent = budget(200); !spent(); );
