#include "gate/http_text.h"

#include <ctype.h>

#include "base/cleanup.h"

static bool is_in(const char *set, unsigned char byte)
{
    return byte != '\0' && strchr(set, byte);
}

bool is_token_byte(unsigned char byte)
{
    return isalnum(byte) || is_in("!#$%&'*+-.^_`|~", byte);
}

size_t count_leading(struct span span, bool (*fits)(unsigned char))
{
    size_t count = 0;
    while (count < span.length && fits((unsigned char)span.at[count]))
        count++;
    return count;
}

struct span without_blanks(struct span span)
{
    while (span.length > 0 && is_blank_byte((unsigned char)span.at[0]))
        span = (struct span){span.at + 1, span.length - 1};
    while (span.length > 0 && is_blank_byte((unsigned char)span.at[span.length - 1]))
        span.length--;
    return span;
}

struct span take_member(struct span *list)
{
    const char *start = list->at, *comma = memchr(start, ',', list->length);
    size_t length = comma ? (size_t)(comma - start) : list->length, used = length + !!comma;
    *list = (struct span){start + used, list->length - used};
    return without_blanks((struct span){start, length});
}

/* Gives where a host's name ends or, with `colons`, the address between brackets. */
static const char *skip_name(const char *at, const char *end, bool colons)
{
    for (; at < end; at++) {
        unsigned char byte = (unsigned char)*at;
        bool escape = byte == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
                      isxdigit((unsigned char)at[2]);
        if (!isalnum(byte) && byte != '.' && !escape &&
            !(byte == ':' ? colons : is_in("-_~!$&'()*+,;=", byte)))
            break;
    }
    return at;
}

bool is_host(struct span value)
{
    const char *end = value.at + value.length;
    bool bracketed = value.length > 0 && value.at[0] == '[';
    const char *at = skip_name(value.at + bracketed, end, bracketed);
    if (bracketed && (at == end || !memchr(value.at, ':', (size_t)(at - value.at)) || *at++ != ']'))
        return false;
    if (at < end && *at++ != ':')
        return false;
    while (at < end && isdigit((unsigned char)*at))
        at++;
    return at == end;
}
