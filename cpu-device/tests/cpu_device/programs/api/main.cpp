// Checks each API family. The families share one translation unit to save compile time.
#include "../portable.h"

#include "arithmetic.h"
#include "device.h"
#include "graphs.h"
#include "groups.h"
#include "memory.h"
#include "special_registers.h"
#include "textures.h"
#include "virtual_memory.h"

int main() {
  check_arithmetic();
  check_device();
  check_graphs();
  check_groups();
  check_memory();
  check_special_registers();
  check_textures();
  check_virtual_memory();
  puts("all ran");
}
