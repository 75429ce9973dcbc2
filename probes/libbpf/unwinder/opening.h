/* Opens what the unwinder asks for, if it may have it. A hostile file may have taken it over. */
#pragma once

#include "unwinder/requests.h"

/* A descriptor to read from, or -1. */
int open_as_requested(const struct request *request, int images_fd);
