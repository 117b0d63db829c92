// dbgtest:
//   test integers:
//     run to host @ready
//     expect negative == -7
//     expect largest == 0xffffffffffffffff
//     expect byte == 200
//     expect letter == 'q'
//     expect yes == true
//     expect negative * 2 + byte == 186
//     expect type of largest == "unsigned long long"
//   test floats:
//     run to host @ready
//     expect tenth == 0.1
//     expect third == 0.333333 within 1e-6
//     expect type of tenth == "float"
//   test aggregates:
//     run to host @ready
//     expect grid == [[1, 2, 3], [4, 5, 6]]
//     expect segment == {from: {x: 1, y: 2}, to: {x: 3, y: 4}, colour: GREEN}
//     expect flags == {low: 5, high: -2}
//     for i in 0..3:
//       expect grid[1][$i] == 4 + $i
//   test pointers:
//     run to host @ready
//     expect name == "wave"
//     expect nowhere == null
//     expect end->y == 4
//     expect *nowhere is refused
//     expect undeclared is refused
//     capture row = &grid[1][0]
//     expect memory i32[3] at "${row}" == [4, 5, 6]
//   test writes:
//     run to host @ready
//     set negative = 40
//     set end->x = 2
//     expect segment.to == {x: 2, y: 4}
//     continue to exit 42
// end
#include <stdbool.h>

enum Colour { RED, GREEN };
struct Point { int x, y; };
struct Segment { struct Point from, to; enum Colour colour; };
struct Flags { unsigned low : 3; int high : 4; };

int main(void) {
  int negative = -7;
  unsigned long long largest = -1;
  unsigned char byte = 200;
  char letter = 'q';
  bool yes = true;
  float tenth = 0.1f;
  double third = 1.0 / 3;
  int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
  struct Segment segment = {{1, 2}, {3, 4}, GREEN};
  struct Flags flags = {5, -2};
  const char *name = "wave";
  int *nowhere = 0;
  struct Point *end = &segment.to;
  return negative + segment.to.x;  // @ready
}
