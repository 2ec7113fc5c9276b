"""A made-up run with a megamorphic access, a backtracking pattern and a deopt loop."""

from tests.support.profiles import APP, Sketch, builtin, js
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.shapes import SeenShapes, Shape, Spot

SOURCE = """\
function main() {
  total(); check(); price();
}
function total() {
  let sum = 0;
  for (const row of rows) sum += row.cents;
  return sum;
}
function check() {
  return /^(a+)+$/.test(input);
}
function price(item) {
  return item.cents;
}
"""
MAIN = js("main", 2, 3, tier="turbofan")
TOTAL = js("total", 6, 38, start=4, tier="turbofan")
CHECK = js("check", 10, 20, start=9, tier="turbofan")
PRICE = js("price", 13, 15, start=12)
LOOKUP = builtin("LoadIC_Megamorphic", internal=True)
TEST = builtin("RegExpPrototypeTest")
MANY = SeenShapes(
    "cents", 9, tuple(Shape("Object", (f"k{i}", "cents")) for i in range(8)), is_megamorphic=True
)
TWO = SeenShapes("cents", 2, (Shape("Book", ("id", "cents")), Shape("Object", ("cents", "id"))))


def pattern(text):
    return Frame(Function(f"/{text}/", Kind.REGEXP, Owner.RUNTIME))


def healthy():
    return Sketch({APP: SOURCE}).run_for(300, MAIN, TOTAL).run_for(100, MAIN, CHECK)


def faulty():
    """1,000 ms."""
    made = healthy().run_for(350, MAIN, TOTAL, LOOKUP)
    made.run_for(200, MAIN, CHECK, TEST, pattern("^(a+)+$"))
    for _ in range(5):
        made.compiled(PRICE).deopt(PRICE).run_for(10, MAIN, PRICE._replace(tier="interpreter"))
    made.builder.shapes |= {Spot(APP, 6, 38): MANY, Spot(APP, 13, 15): TWO}
    return made
