/* Finds out which listeners the traced processes hold. */
#pragma once

#include "calls/snapshot.h"

/*
 * Searches when the processes or the listeners may have changed, but no more often than is cheap.
 * False if it met a network namespace that is closed to us.
 */
bool holders_update(const struct snapshot *snapshot);
