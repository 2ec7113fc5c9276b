const previews = new Map();
const audit = [];

function cachePreview(id) {
  if (previews.size === 2000) previews.delete(previews.keys().next().value);
  previews.set(id, new Array(1000).fill(id));
}
function render(id) {
  let size = 0;
  for (let row = 0; row < 20; row++) size += new Array(500).fill(id).indexOf(id, row);
  return size;
}
function remember(id) {
  audit.push(new Array(500).fill(id));
}
function handle(id) {
  cachePreview(id);
  remember(id);
  return render(id);
}

let id = 0;
setInterval(() => {
  for (let n = 0; n < 50; n++) handle(id++);
  if (id === 30000) process.exit();
}, 5);
