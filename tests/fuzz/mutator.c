/*
 * Mutates an input by its lines and its sections, which end in form feeds, and makes new ones from
 * the grammar in the file $FUZZ_GRAMMAR. Few changes of bytes alone get past a parser of JSON.
 */
#include "base/files.h"
#include "fuzz.h"
#include "profile/keys.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Past this length, text from the grammar is cut short. */
enum {
    INVENTED_MAX = 1024,
};

/* Each is "NAME TEXT", and they are sorted. */
static struct strings rules;
static unsigned dice;

static size_t roll(size_t sides)
{
    return (size_t)rand_r(&dice) % sides;
}

static int compare_rules(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

static void add_settings(const struct key *key)
{
    strings_printf(&rules, "setting %s=<value>", key->name);
    strings_printf(&rules, "setting %s=%s", key->name, key->initial ?: "");
    for (const struct keyword *keyword = key->keywords; keyword && keyword->text; keyword++)
        strings_printf(&rules, "setting %s=%s", key->name, keyword->text);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    auto_buffer struct buffer text = {0};
    const char *path = getenv("FUZZ_GRAMMAR");
    REQUIRE(!path || read_file(AT_FDCWD, path, PROFILE_SIZE_MAX, &text) == 0);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        for (char *choice; *name != '#' && (choice = strsep(&line, "|"));)
            strings_printf(&rules, "%s %s", name, choice);
    }
    for (size_t i = 0; i < KEY_COUNT; i++)
        add_settings(&profile_keys[i]);
    qsort(rules.items, rules.count, sizeof(char *), compare_rules);
    return 0;
}

/* The index of the first rule that sorts at or after NAME and the character `next`. */
static size_t find_rule(struct span name, char next)
{
    size_t low = 0, high = rules.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const char *rule = rules.items[middle];
        if ((strncmp(rule, name.text, name.length) ?: rule[name.length] - next) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds one of that name's texts, and gives whether it has any. */
/* NOLINTNEXTLINE(misc-no-recursion): each rule that refers to itself adds text first. */
static bool invent(struct span name, struct buffer *out)
{
    size_t first = find_rule(name, ' '), count = find_rule(name, ' ' + 1) - first;
    if (count == 0)
        return false;
    const char *at = rules.items[first + roll(count)] + name.length + 1;
    for (; *at && out->length < INVENTED_MAX; at++) {
        static const char letters[] = "fnr", controls[] = "\f\n\r";
        const char *escape = *at == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        size_t length = *at == '<' ? strcspn(at + 1, ">") : 0;
        if (length > 0 && invent((struct span){at + 1, length}, out))
            at += length + 1;
        else
            buffer_append(out, escape ? (at++, &controls[escape - letters]) : at, 1);
    }
    return true;
}

/* From the rule TARGET.KIND. */
static bool invent_kind(const char *kind, struct buffer *out)
{
    auto_free char *name = text_printf("%s.%s", program_invocation_short_name, kind);
    return invent((struct span){name, strlen(name)}, out);
}

/* The line or section around a byte, less what ends it. */
static struct span part_at(struct span input, size_t at, char separator)
{
    size_t start = at, end = at;
    while (start > 0 && input.text[start - 1] != separator && input.text[start - 1] != '\f')
        start--;
    while (end < input.length && input.text[end] != separator && input.text[end] != '\f')
        end++;
    return (struct span){input.text + start, end - start};
}

static bool invent_line(struct span input, struct span line, struct buffer *out)
{
    char section[] = "0";
    for (const char *at = input.text; at < line.text && section[0] < '9'; at++)
        section[0] += *at == '\f';
    return invent_kind(section, out) || invent_kind("line", out);
}

/* Says what is to stand in the place of which bytes. */
static bool choose_change(struct span input, struct span *old, struct buffer *new)
{
    char separator = roll(2) && invent_kind("section", new) ? '\f' : '\n';
    *old = part_at(input, roll(8) ? roll(input.length + 1) : input.length, separator);
    size_t choice = roll(8);
    if (choice == 0) {
        struct span other = part_at(input, roll(input.length + 1), separator);
        new->length = 0;
        buffer_append(new, other.text, other.length);
    } else if (choice == 1) {
        new->length = 0;
        old->length += old->text + old->length < input.text + input.length;
        return true;
    } else if (choice == 2 && new->length == 0 && old->length > 0 &&
               old->text[old->length - 1] == '}') {
        /* Of two members with one name, the later counts. */
        *old = (struct span){old->text + old->length - 1, 0};
        return invent((struct span){"member", strlen("member")}, new);
    } else if (separator == '\n' && !invent_line(input, *old, new)) {
        return false;
    }
    if (roll(4) > 0) {
        buffer_append(new, &separator, 1);
        old->length = 0;
    }
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    auto_buffer struct buffer new = {0};
    struct span old;
    dice = seed;
    if (roll(3) == 0 || !choose_change((struct span){(const char *)data, size}, &old, &new) ||
        size - old.length + new.length > most || size - old.length + new.length == 0)
        return LLVMFuzzerMutate(data, size, most);
    size_t at = (size_t)(old.text - (const char *)data);
    memmove(data + at + new.length, data + at + old.length, size - at - old.length);
    memcpy(data + at, buffer_text(&new), new.length);
    return size - old.length + new.length;
}
