// dbgtest:
//   matrix VERSION = "4", "5"
//   flags "-gdwarf-${VERSION}"
//   expect gpu images == 0
//   in host image:
//     expect dwarf is valid
//     expect section ".debug_line"
//     expect function length has parameters [span]
//     expect variable size in length has type "int"
//     expect variable size in length has a location at @result
//     expect variable size in length has coverage >= 50%
//     expect type Span has size 8
//     expect no code at @declaration
// end
struct Span {
  int low, high;  // @declaration
};

int length(struct Span span) {
  int size = span.high - span.low;
  return size;  // @result
}

int main(void) {
  return length((struct Span){2, 2});
}
