int run_hip();
int run_cuda();

int main() {
  int first = run_hip();
  return first + run_cuda();
}
