/* The lines of a text file, however its editor ended, indented or marked them. */
#pragma once

#include "base/error.h"
#include "base/span.h"
#include "base/text.h"

struct lines {
    const char *at, *end;
    unsigned number; /* of the line last given */
};

/* `text` ends in a NUL. Refuses UTF-16 and binary data, with `number` at the line to blame. */
int lines_open(struct lines *lines, const char *text, size_t length, struct error *error);
/* The next line, without its end. */
bool lines_next(struct lines *lines, struct span *out);
/* Without the blanks at its ends, the invisible ones included. */
struct span span_trim(struct span span);
/* Whether it ends in a backslash that is not itself escaped. */
bool span_is_continued(struct span line);
/* Turns no-break spaces into plain ones. */
void plain_spaces(char *text);
/* Refuses malformed UTF-8 and control characters. */
int span_check(struct span span, struct error *error);
