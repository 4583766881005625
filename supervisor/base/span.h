#pragma once

#include <stddef.h>

/* A piece of someone else's text. It need not end in a NUL. */
struct span {
    const char *text;
    size_t length;
};
