// Babel drops the blank lines below, so positions are right only through its source map.




function digest(rounds) {


  let sum = 1;


  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1009; // digest
  return sum;
}

module.exports = { digest };
