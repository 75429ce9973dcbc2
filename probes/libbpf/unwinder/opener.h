/*
 * The process that keeps our privilege on the unwinder's behalf. It opens the target's files and
 * parses none of them, and it starts the unwinder again if one of them crashes or hangs it.
 */
#pragma once

#include "unwinder/messages.h"

/* Returns once the loader has gone. */
void opener_run(const struct unwinder_fds *fds);
