/* The process that turns samples into named frames. It has no privilege, and can open nothing. */
#pragma once

#include "unwinder/messages.h"
#include "unwinder/requests.h"

/* Returns once the loader has gone. */
void unwinder_run(const struct unwinder_fds *fds, int opener_fd, volatile struct vigil *vigil,
                  const struct strikes *strikes);
