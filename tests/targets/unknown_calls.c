/* Makes 401 calls that no kernel knows, each with a number of its own, and then exit_group. */
#include "gate.h"

int main(void)
{
    wait_at_gate();
    for (long number = 1000; number < 1401; number++)
        syscall(number);
    _exit(0);
}
