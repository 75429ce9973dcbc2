/* What to ask for, and how often on one connection. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_REQUEST_BYTES 2048

/* Chooses the workload from the options, or exits. */
void workload_init(void);
const char *workload_name(void);

/* Requests on one connection: their mean, and the number for the next. May be UNLIMITED. */
double workload_mean_session_length(void);
long workload_next_session_length(void);

/* Picks the next request, then spells it out. The same pick always reads the same. */
unsigned workload_pick(void);
size_t workload_format(unsigned pick, bool is_last, char request[MAX_REQUEST_BYTES]);
