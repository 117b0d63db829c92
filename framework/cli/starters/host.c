// dbgtest:
//   run to host @sum
//   expect side == 4
//   expect area == 16
//   expect backtrace == [square at @sum, main at @call]
//   continue to exit 0
// end
static int square(int side) {
  int area = side * side;
  return area;  // @sum
}

int main(void) {
  int area = square(4);  // @call
  return area != 16;
}
