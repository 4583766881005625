/*
 * Feeds a file to inih. Its line buffer is 200 bytes, it cuts section names at 49 and values at any
 * " ;", and it reports one error. So it is given only the key of each line, and the rest is kept
 * here until it calls back.
 */
#include <ini.h>

#include "profile/document.h"

struct reader {
    const struct reader_calls *calls;
    void *context;
    struct lines lines;
    struct place place;
    struct buffer line; /* continued lines joined */
    size_t last_join;
    size_t value_start;
    bool pending; /* inih has a key, and has not called back */
};

static bool is_comment(struct span line)
{
    return line.length > 0 && (*line.text == ';' || *line.text == '#');
}

static bool next_uncommented(struct lines *lines, struct span *line)
{
    while (lines_next(lines, line)) {
        *line = span_trim(*line);
        if (!is_comment(*line))
            return true;
    }
    return false;
}

/* Joins continued lines with one space. What lies past the limit is skipped. */
static void join_lines(struct reader *reader, struct span line)
{
    reader->line.length = reader->last_join = 0;
    for (bool more = true; more;) {
        more = span_is_continued(line);
        line = span_trim((struct span){line.text, line.length - more});
        if (reader->line.length > 0 && line.length > 0 && reader->line.length <= PROFILE_LINE_MAX) {
            buffer_add(&reader->line, " ");
            reader->last_join = reader->line.length;
        }
        buffer_append(&reader->line, line.text,
                      MIN(line.length, PROFILE_LINE_MAX + 1 - reader->line.length));
        more = more && next_uncommented(&reader->lines, &line);
    }
}

static void mistake(const struct reader *reader, const char *text)
{
    reader->calls->mistake(reader->context, reader->place, reader->line.data, text);
}

static bool read_header(const struct reader *reader)
{
    const char *text = reader->line.data, *end = strchr(text, ']');
    struct span rest = end ? span_trim((struct span){end + 1, strlen(end + 1)}) : (struct span){0};
    if (!end)
        mistake(reader, "the section's ] is missing; add it");
    else if (rest.length > 0 && !is_comment(rest))
        mistake(reader, "text follows the section's ]; move it to a line of its own");
    else
        return reader->calls->header(reader->context, reader->place,
                                     span_trim((struct span){text + 1, (size_t)(end - text - 1)}));
    return true;
}

static char *give_key(char *out, int size, void *stream)
{
    struct reader *reader = stream;
    struct error error;
    if (reader->pending)
        mistake(reader, "this is not a setting, a section or a comment; write KEY = VALUE, or end "
                        "the line before it with \\ to continue that one");
    reader->pending = false;
    for (struct span line; next_uncommented(&reader->lines, &line) && !reader->line.failed;) {
        reader->place.line = reader->lines.number;
        join_lines(reader, line);
        const char *text = reader->line.data;
        if (reader->line.length == 0)
            continue;
        if (reader->line.length > PROFILE_LINE_MAX) {
            mistake(reader, "the line is longer than the limit of 64 KiB; shorten it");
        } else if (span_check((struct span){text, reader->line.length}, &error) < 0) {
            mistake(reader, error.text);
        } else if (*text != '[') {
            size_t length = strcspn(text, "=:");
            struct span key = span_trim((struct span){text, length});
            reader->value_start = length + 1;
            reader->pending = true;
            /* From version 59 inih throws away what follows a line that fills its buffer. */
            snprintf(out, (size_t)size - 1, "%.*s%s", (int)key.length, key.text,
                     text[length] ? "=" : "");
            return out;
        } else if (!read_header(reader)) {
            break;
        }
    }
    return NULL;
}

static int take_key(void *user, const char *section, const char *name, const char *ignored)
{
    struct reader *reader = user;
    (void)section;
    if (!ignored || !*name || reader->value_start > reader->line.length)
        return 1;
    size_t start = reader->value_start;
    reader->pending = false;
    reader->calls->setting(reader->context,
                           &(struct setting){
                               .place = reader->place,
                               .key = name,
                               .value = {reader->line.data + start, reader->line.length - start},
                               .last_join = MAX(reader->last_join, start) - start,
                           });
    return 1;
}

int reader_run(const struct source_file *file, size_t order, const struct reader_calls *calls,
               void *context)
{
    struct reader reader = {.calls = calls, .context = context, .place = {file->name, order, 0}};
    struct error error;
    if (lines_open(&reader.lines, buffer_text(&file->bytes), file->bytes.length, &error) < 0) {
        reader.place.line = reader.lines.number;
        calls->mistake(context, reader.place, "", error.text);
        return 0;
    }
    bool failed = ini_parse_stream(give_key, &reader, take_key, &reader) < 0 || reader.line.failed;
    buffer_free(&reader.line);
    return failed ? -ENOMEM : 0;
}
