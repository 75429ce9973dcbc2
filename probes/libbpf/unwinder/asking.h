/* The unwinder's side of its dealings with the opener. */
#pragma once

#include "unwinder/requests.h"

void asking_start(int line, volatile struct vigil *vigil, const struct strikes *strikes);
/* Whose files are asked for from now on. */
void ask_about(const struct sample *sample);
/* Each gives a descriptor, or -1. */
int ask_for(enum wanted wanted);
int ask_for_path(enum wanted wanted, const char *path);
int ask_for_mapped_file(uint64_t start, uint64_t end);

/* Call it before parsing a file, so that the right one is blamed if we crash or hang. */
void vouch_for(struct file_id file);
unsigned strikes_against(struct file_id file);
