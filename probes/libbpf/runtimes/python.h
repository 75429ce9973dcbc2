/* Names CPython's frames. */
#pragma once

#include "naming/module.h"

/* False, with a note, for a version whose layout we do not know. */
bool describe_python(struct module *module, uint64_t bias, uint32_t pid, struct runtime *runtime);
/* False if the code is no longer what it was when it was sampled. */
bool tell_python_frame(const struct module *module, const struct runtime *runtime,
                       const struct script_frame *frame);
