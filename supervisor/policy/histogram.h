/* Which bucket a measurement falls in. A bucket holds what is above the last one's bound. */
#pragma once

#include "base/clock.h"

enum {
    TIME_BUCKETS = 19,
    /* Exact up to 31, then within a sixteenth, up to a million. */
    COUNT_BUCKETS = 272,
};

unsigned time_bucket(usec_t time);
/* NEVER for the last. */
usec_t time_bucket_bound(unsigned bucket);
/* The last bucket also takes what is above its bound. */
unsigned count_bucket(uint64_t count);
uint64_t count_bucket_bound(unsigned bucket);
