// weft-sandbox COMMAND [ARG...]: runs the command where the kernel refuses to copy between
// processes, as it does in many containers.

#include <unistd.h>

#include <cstdio>

#include "tests/support/seccomp.hpp"

int main(int argc, char** argv) {
  using weft::test::forbid_system_call;
  errno = EINVAL;
  if (argc > 1 && forbid_system_call(SYS_process_vm_readv) &&
      forbid_system_call(SYS_process_vm_writev)) {
    execvp(argv[1], argv + 1);
  }
  std::perror("weft-sandbox");
  return 1;
}
