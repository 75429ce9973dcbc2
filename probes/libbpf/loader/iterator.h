/* Runs a BPF task iterator. Both exit on failure, since a walk cut short gives wrong figures. */
#pragma once

#include <stdio.h>

struct bpf_link;

/* A stream of what the program writes. The caller closes it. */
FILE *iterator_open(const struct bpf_link *iterator);
/* For a program that writes nothing. */
void iterator_run(const struct bpf_link *iterator);
