int sum_on_gpu(int lanes, int step);

int is_wrong(int sum) {
  int class = sum != 30;  // @check
  return class;
}

int main(void) {
  return sum_on_gpu(5, 3);  // @drive
}
