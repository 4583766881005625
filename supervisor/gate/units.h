/* The parts of a slot that other processes compete for, and the bells that say one is free. */
#pragma once

#include "gate/backends.h"
#include "gate/slots.h"

/* Takes its seat, and moves its units to another resource. Arguments are slots_configure()'s. */
int units_join(struct proxy *proxy, int resource, int bell, unsigned member);
/* Takes all of them, with a place at *backend; or takes none, and says what is lacking. */
enum hunger units_take(struct proxy *proxy, struct backend **backend);
/* Gives back all but the place at the backend. */
void units_give(struct proxy *proxy);
void units_hunger(struct proxy *proxy, enum hunger hunger);
/* A caller was turned away for this lack. */
void units_miss(struct proxy *proxy, enum hunger lack);
/* Whether another process may come to want what this one holds. */
bool units_have_rivals(const struct proxy *proxy);
/* Whether one does, or turned a caller away `within` this long. */
bool units_are_wanted(const struct proxy *proxy, usec_t within);
void units_wake_siblings(struct proxy *proxy);
void units_hear_bells(struct proxy *proxy);
