int squares[64];

int main(void) {
  int total = 0;
  for (int n = 0; n < 64; n++) {
    squares[n] = n * n;
    total += squares[n];
  }
  return total != 85344;  // @done
}
