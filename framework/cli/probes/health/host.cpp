// Fails only where the debugger cannot run programs at all.
// dbgtest:
//   run to host main
//   continue to exit 0
// end
int main() { return 0; }
