// Functions with every shape of name, inlined into one another.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace geometry {
inline int square(int side) { return side * side; }
inline int cube(int side) { return square(side) * side + std::rand(); }

template <typename T> struct Box {
  T side;
  __attribute__((noinline)) T volume(int scale) const { return cube(side) * scale; }
  __attribute__((noinline)) bool operator<(const Box &other) const { return side < other.side; }
};

template <typename T> __attribute__((noinline)) std::vector<T> sorted(std::vector<T> items) {
  std::sort(items.begin(), items.end());
  return items;
}
}  // namespace geometry

__attribute__((noinline)) static int hidden(int count) { return std::puts("hidden") + count; }

int main(int count, char **) {
  std::vector<geometry::Box<int>> boxes(count, {count});
  return geometry::sorted(boxes)[0].volume(count) + hidden(count);
}
