/* Functions return a negative errno. Those whose failure a user will read also fill an error. */
#pragma once

#include "base/cleanup.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_SUPERVISOR = 3,
    EXIT_CANNOT_START = 127, /* as a shell gives */
};

struct error {
    char text[1024];
};

void error_describe(struct error *error, int errnum, const char *format, ...) PRINTF_LIKE(3, 4);

static inline int as_negative(int errnum)
{
    int negative = errnum > 0 ? -errnum : errnum;
    return negative < 0 ? negative : -EIO;
}

/* Describes a failure and gives -errnum. errnum may have either sign. */
#define fail(error, errnum, ...) (error_describe(error, 0, __VA_ARGS__), as_negative(errnum))

/* The same, with ": " and the text of errnum added. */
#define fail_errno(error, errnum, ...)                                                             \
    __extension__({                                                                                \
        int cause = as_negative(errnum);                                                           \
        error_describe(error, -cause, __VA_ARGS__);                                                \
        cause;                                                                                     \
    })

#define fail_memory(error) fail(error, ENOMEM, "out of memory")

/* Writes "bulkhead: TEXT" to stderr. It may block, so the event loop never calls it. */
void complain(const char *format, ...) PRINTF_LIKE(1, 2);
