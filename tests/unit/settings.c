/* unit/settings.c: finding and parsing settings. */
#include "base/settings.h"

#include <inttypes.h>

#include "cases.h"

#define REFUSED INT64_MIN

struct example {
    const char *text;
    int64_t value;
};

static struct wf_setting setting_of(enum wf_setting_type type, int64_t low, int64_t high)
{
    return (struct wf_setting){ .name = "WEFT_EXAMPLE",
                                .type = type,
                                .low = low,
                                .high = high,
                                .choices = "none avx avx2",
                                .aliases = "NCCL_EXAMPLE NCCL_OLD_EXAMPLE" };
}

static int64_t value_of(const struct wf_setting *setting, struct wf_error *err)
{
    int64_t value;
    enum wf_cause cause = wf_setting_read(setting, &value, err);
    EXPECT(cause == WF_OK || cause == WF_ARGUMENT, "cause %d", cause);
    return cause == WF_OK ? value : REFUSED;
}

/* The list ends with a NULL text. A refusal must name the variable, the value and `allowed`. */
static void check(struct wf_setting setting, const char *allowed, const struct example *examples)
{
    for (; examples->text; examples++) {
        struct wf_error err;
        setenv(setting.name, examples->text, 1);
        int64_t value = value_of(&setting, &err);
        EXPECT(value == examples->value, "\"%s\" gave %" PRId64, examples->text, value);
        EXPECT(value != REFUSED ||
                   (strstr(err.what, setting.name) && strstr(err.what, examples->text) &&
                    strstr(err.advice, allowed)),
               "%s; %s", err.what, err.advice);
    }
}

CASE(integers_are_read_in_three_bases_and_within_their_bounds)
{
    static const struct example examples[] = {
        { "1", 1 },
        { "64", 64 },
        { " 12\t", 12 },
        { "+7", 7 },
        { "0x1F", 31 },
        { "010", 8 },
        { "0", REFUSED },
        { "65", REFUSED },
        { "-1", REFUSED },
        { "08", REFUSED },
        { "0x", REFUSED },
        { "1.5", REFUSED },
        { "1 2", REFUSED },
        { "two", REFUSED },
        { "%s%n", REFUSED },
        { "18446744073709551617", REFUSED },
        { 0 },
    };
    check(setting_of(WF_SETTING_INTEGER, 1, 64), "from 1 to 64", examples);
    check(setting_of(WF_SETTING_INTEGER, 0, INT64_MAX), "whole number",
          (struct example[]){ { "9223372036854775807", INT64_MAX },
                              { "9223372036854775808", REFUSED },
                              { "1K", REFUSED },
                              { 0 } });
}

CASE(sizes_take_binary_units_and_never_overflow)
{
    static const struct example examples[] = {
        { "0", 0 },
        { "4096", 4096 },
        { "4k", 4096 },
        { "4 KB", 4096 },
        { "4KiB ", 4096 },
        { "0x10M", 16 << 20 },
        { "1g", 1 << 30 },
        { "2G", REFUSED },
        { "-1K", REFUSED },
        { "K", REFUSED },
        { "1T", REFUSED },
        { "1Ki", REFUSED },
        { "1KK", REFUSED },
        { "1.5M", REFUSED },
        { "17179869184G", REFUSED },
        { 0 },
    };
    check(setting_of(WF_SETTING_BYTES, 0, 1 << 30), "K, M or G", examples);
}

CASE(sizes_of_shmem_take_a_fraction_and_ignore_what_follows_the_unit)
{
    static const struct example examples[] = {
        { "0", 0 },
        { " 010 ", 10 },
        { "20m", 20 << 20 },
        { "3.1M", 3250586 },
        { ".5m", 512 << 10 },
        { "1.5 GB", 3 << 29 },
        { "20kk", 20 << 10 },
        { "1T", (int64_t)1 << 40 },
        { "1.01T", REFUSED },
        { "-1", REFUSED },
        { ".", REFUSED },
        { "1.2.3", REFUSED },
        { "M", REFUSED },
        { "12x", REFUSED },
        { "1e9", REFUSED },
        { "99999999999999999999999G", REFUSED },
        { 0 },
    };
    check(setting_of(WF_SETTING_SIZE, 0, (int64_t)1 << 40), "such as 512M", examples);
}

CASE(seconds_are_decimal_with_a_fraction_and_become_milliseconds)
{
    static const struct example examples[] = {
        { "30", 30000 },
        { "010", 10000 },
        { "1.5", 1500 },
        { "2s", 2000 },
        { "0.001", 1 },
        { "1.23456s", 1234 },
        { "60", 60000 },
        { "60.001", REFUSED },
        { "0", REFUSED },
        { "0.0009", REFUSED },
        { "-0.5", REFUSED },
        { "1,5", REFUSED },
        { "1e1", REFUSED },
        { "5ms", REFUSED },
        { "inf", REFUSED },
        { "9223372036854775.999", REFUSED },
        { "18446744073709552", REFUSED },
        { 0 },
    };
    check(setting_of(WF_SETTING_SECONDS, 1, 60000), "from 0.001 to 60", examples);
}

CASE(choices_match_whole_words_in_any_case)
{
    static const struct example examples[] = {
        { "none", 0 },
        { "AVX", 1 },
        { " Avx2 ", 2 },
        { "av", REFUSED },
        { "avx22", REFUSED },
        { "avx avx2", REFUSED },
        { "avx,", REFUSED },
        { "1", REFUSED },
        { "-", REFUSED },
        { "\xff", REFUSED },
        { 0 },
    };
    check(setting_of(WF_SETTING_CHOICE, 0, 0), "none avx avx2", examples);
}

CASE(the_name_beats_each_alias_which_beats_the_default_and_blank_is_unset)
{
    static const char *const variables[] = { "NCCL_OLD_EXAMPLE", "NCCL_EXAMPLE", "WEFT_EXAMPLE" };
    struct wf_setting setting = setting_of(WF_SETTING_INTEGER, 0, 9);
    struct wf_error err;
    EXPECT(value_of(&setting, &err) == WF_UNSET, "with no default");
    setting.fallback = "0";
    EXPECT(value_of(&setting, &err) == 0 && !wf_setting_find(&setting).variable[0], "the default");
    for (int i = 0; i < 3; i++) {
        setenv(variables[i], i ? " " : "", 1);
        EXPECT(value_of(&setting, &err) == i, "blank %s", variables[i]);
        setenv(variables[i], "bad", 1);
        EXPECT(value_of(&setting, &err) == REFUSED && strstr(err.what, variables[i]), "bad %s",
               variables[i]);
        setenv(variables[i], (char[]){ (char)('1' + i), 0 }, 1);
        EXPECT(value_of(&setting, &err) == i + 1 &&
                   strcmp(wf_setting_find(&setting).variable, variables[i]) == 0,
               "%s", variables[i]);
    }
}

CASE(a_huge_value_leaves_room_to_say_what_is_wrong)
{
    char text[5000] = "";
    struct wf_error err;
    struct wf_setting setting = setting_of(WF_SETTING_BYTES, 0, 9);
    setenv(setting.name, memset(text, '7', sizeof text - 1), 1);
    EXPECT(value_of(&setting, &err) == REFUSED && strstr(err.what, "is not valid"), "%s", err.what);
}

CASE(a_text_is_copied_as_it_is_and_refused_past_its_limit)
{
    struct wf_setting setting = setting_of(WF_SETTING_TEXT, 0, 7);
    struct wf_error err;
    char text[8] = "stale";
    EXPECT(wf_setting_read(&setting, text, &err) == WF_OK && !text[0], "unset gave %s", text);
    setenv(setting.name, " a%s\xff\n.", 1);
    EXPECT(wf_setting_read(&setting, text, &err) == WF_OK, "%s", err.what);
    EXPECT(strcmp(text, " a%s\xff\n.") == 0, "%s", text);
    setenv(setting.name, "12345678", 1);
    EXPECT(wf_setting_read(&setting, text, &err) == WF_ARGUMENT && !text[0], "%s", text);
    EXPECT(strstr(err.advice, "at most 7 bytes"), "%s", err.advice);
}

CASE(every_row_of_the_table_has_a_valid_default_and_a_field_of_its_own)
{
    struct wf_settings defaults = { 0 }, changed = { 0 };
    struct wf_error err;
    EXPECT(wf_environment_start(&err) == WF_OK, "%s", err.what); /* while told to read no file */
    clearenv();
    EXPECT(wf_settings_read(&defaults, &err) == WF_OK, "%s", err.what);
    for (size_t i = 0; i < wf_setting_count; i++) {
        const struct wf_setting *setting = &wf_setting_table[i];
        char text[64], nonsense[5000] = "";
        if (setting->type == WF_SETTING_CHOICE)
            snprintf(text, sizeof text, "%s", strrchr(setting->choices, ' ') + 1);
        else
            snprintf(text, sizeof text, "%" PRId64,
                     setting->high / (setting->type == WF_SETTING_SECONDS ? 1000 : 1));
        setenv(setting->name, text, 1);
        EXPECT(wf_settings_read(&changed, &err) == WF_OK, "%s", err.what);
        struct wf_settings expected = defaults;
        wf_setting_read(setting, (char *)&expected + setting->offset, &err);
        EXPECT(memcmp(&changed, &expected, sizeof changed) == 0, "%s=%s", setting->name, text);

        setenv(setting->name, memset(nonsense, 'z', sizeof nonsense - 1), 1);
        EXPECT(wf_settings_read(&changed, &err) == WF_ARGUMENT && strstr(err.what, setting->name),
               "%s", setting->name);
        unsetenv(setting->name);
    }
}
