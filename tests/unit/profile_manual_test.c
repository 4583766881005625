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
        char name[64] = "", initial[128] = "";
        row = strstr(row + 1, "\n| `");
        assert_non_null(row);
        assert_int_equal(sscanf(row, " | `%63[^`]` |%127[^|]", name, initial), 2);
        assert_string_equal(name, key->name);
        auto_free char *quoted = text_printf("`%s`", key->initial ?: "");
        if (key->initial && !strstr(initial, quoted))
            fail_msg("the default of %s is %s", name, quoted);
    }
    assert_null(strstr(row + 1, "\n| `"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_key_has_its_row_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
