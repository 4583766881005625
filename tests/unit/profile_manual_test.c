/* docs/profile.md, and so bulkhead.ini(5), must list the key table's keys and defaults. */
#include "profile_support.h"

#include "profile/keys.h"

static void each_key_has_its_row_in_order(void **state)
{
    auto_buffer struct buffer page = {0};
    (void)state;
    assert_int_equal(read_file(AT_FDCWD, "docs/profile.md", 1 << 20, &page), 0);
    const char *row = strstr(page.data, "\n## Keys");
    assert_non_null(row);
    for (const struct key *key = profile_keys; key < profile_keys + KEY_COUNT; key++) {
        auto_free char *start = text_printf("\n| `%s` | %s%s%s", key->name, key->initial ? "`" : "",
                                            key->initial ?: "", key->initial ? "`" : "");
        row = strstr(row + 1, "\n| `");
        if (!row || !text_after(row, start))
            fail_msg("the next row should start with%s", start);
    }
    assert_null(strstr(row + 1, "\n| `"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_key_has_its_row_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
