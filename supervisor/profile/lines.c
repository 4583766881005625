#include "profile/lines.h"

/* The last three: a no-break space, a zero-width space and a byte order mark. */
static const struct span blanks[] = {
    {" ", 1}, {"\t", 1}, {"\f", 1}, {"\xc2\xa0", 2}, {"\xe2\x80\x8b", 3}, {"\xef\xbb\xbf", 3},
};

static bool is_utf16(const char *text, size_t length)
{
    if (text_after(text, "\xff\xfe") || text_after(text, "\xfe\xff"))
        return true;
    return length >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3];
}

int lines_open(struct lines *lines, const char *text, size_t length, struct error *error)
{
    *lines = (struct lines){text, text + length, 0};
    const char *nul = memchr(text, '\0', length);
    if (is_utf16(text, length)) {
        lines->number = 1;
        return fail(error, EILSEQ, "the file is in UTF-16 or UTF-32; save it as UTF-8");
    }
    if (!nul)
        return 0;
    lines->end = nul + 1;
    for (struct span line; lines_next(lines, &line) && line.text + line.length < nul;)
        continue;
    return fail(error, EILSEQ,
                "the file has a NUL byte, so it is not text; save it as plain UTF-8");
}

bool lines_next(struct lines *lines, struct span *out)
{
    if (lines->at >= lines->end)
        return false;
    *out = (struct span){lines->at, strcspn(lines->at, "\r\n")};
    const char *end = out->text + out->length;
    /* A file converted twice ends its lines in CR CR LF. */
    lines->at = text_after(end, "\r\n") ?: text_after(end, "\r\r\n") ?: end + (*end != '\0');
    lines->number++;
    return true;
}

static size_t blank_length(struct span span, bool at_end)
{
    for (size_t i = 0; i < LENGTH(blanks) && blanks[i].length <= span.length; i++) {
        const char *start = at_end ? span.text + span.length - blanks[i].length : span.text;
        if (*start == *blanks[i].text && memcmp(start, blanks[i].text, blanks[i].length) == 0)
            return blanks[i].length;
    }
    return 0;
}

struct span span_trim(struct span span)
{
    for (size_t length; (length = blank_length(span, false)); span.length -= length)
        span.text += length;
    for (size_t length; (length = blank_length(span, true));)
        span.length -= length;
    return span;
}

bool span_is_continued(struct span line)
{
    size_t backslashes = 0;
    while (backslashes < line.length && line.text[line.length - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

void plain_spaces(char *text)
{
    for (const char *at = text, *rest; *at; text++) {
        rest = text_after(at, "\xc2\xa0") ?: text_after(at, "\xe2\x80\xaf");
        *text = rest ? ' ' : *at;
        at = rest ?: at + 1;
    }
    *text = '\0';
}

int span_check(struct span span, struct error *error)
{
    for (size_t i = 0, length; i < span.length; i += length) {
        unsigned char byte = (unsigned char)span.text[i];
        length = byte < 0x80 ? 1 : utf8_length(span.text + i, span.length - i);
        if (length == 0)
            return fail(error, EILSEQ, "the byte 0x%02x is not valid UTF-8; save the file as UTF-8",
                        byte);
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return fail(error, EILSEQ, "the line has the control character 0x%02x; remove it",
                        byte);
    }
    return 0;
}
