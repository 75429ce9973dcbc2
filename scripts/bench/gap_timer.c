/*
 * gap_timer KB: for each byte on standard input, reads the clock for 50 ms with so much stack in
 * use, and prints the nanoseconds of each millisecond in which it did not run.
 */
#include <stdio.h>
#include <string.h>

#include "../../tests/targets/gate.h"

enum {
    WINDOW_NS = 50000000,
    SHORTEST_GAP_NS = 1000,
};

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    char stack[1 + 1024 * atoi(argv[1])];
    memset(stack, 1, sizeof stack);
    while (read(STDIN_FILENO, stack, 1) == 1) {
        uint64_t start_ns = now_ns(), lost_ns = 0;
        for (uint64_t last_ns = start_ns, at_ns; last_ns < start_ns + WINDOW_NS; last_ns = at_ns)
            if ((at_ns = now_ns()) - last_ns > SHORTEST_GAP_NS)
                lost_ns += at_ns - last_ns;
        printf("%.0f\n", 1e6 * lost_ns / WINDOW_NS);
        fflush(stdout);
    }
    return 0;
}
