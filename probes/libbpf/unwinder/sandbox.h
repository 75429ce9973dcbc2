/* Leaves a process able to compute, and to use the descriptors that it has or is sent. */
#pragma once

#include <stdbool.h>

/* If this is false, parse nothing of the target's. */
bool sandbox_enter(void);
