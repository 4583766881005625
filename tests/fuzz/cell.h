/* A supervisor is never freed, so it runs in a child that is replaced now and then. */
#pragma once

#include "fuzz.h"

/*
 * Runs `work`, always the same, in a child that the kernel refuses every call that names a path, an
 * address or a process. It starts with no descriptor of ours or of an earlier input. If the child
 * dies, this aborts with its output.
 */
void cell_run(void (*work)(struct span input), struct span input);
/* Ends `work`, from any depth. */
_Noreturn void cell_leave(void);
bool cell_is_entered(void);
