/* Connections that are held open and never send. */
#pragma once

#include <stdint.h>

#include "load/poller.h"

void idle_init(long count);
/* Gives one connection to another owner, for good. All of them must be open. */
void idle_hand_over(struct watched *owner);
/* Opens a few of those that are missing. Call it every millisecond or so while any are. */
void idle_replenish(uint64_t time_ns);
long idle_open_count(void);
/* How often the server has closed one. */
long idle_closed_count(void);
