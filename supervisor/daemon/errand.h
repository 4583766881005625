/* Work that may block (files, user look-ups, reclaim) runs in a thread, never on the event loop. */
#pragma once

#include <stdbool.h>

struct supervisor;

/*
 * Runs `work(data)` in a thread of its own, then `done(data)` on the event loop. Only `data` is
 * shared: it must outlive the errand, which cannot be cancelled.
 */
int errand_start(struct supervisor *supervisor, void (*work)(void *data), void (*done)(void *data),
                 void *data);

int errands_start(struct supervisor *supervisor);
/* Any other thread counts as one too. */
bool errands_are_running(const struct supervisor *supervisor);
