/* Decides when slow clients must give up slots, for the sake of callers here or at another gate. */
#pragma once

#include "base/clock.h"

struct proxy;

/* Once a turn. */
void reclaim_serve(struct proxy *proxy);
usec_t reclaim_due(const struct proxy *proxy);
