/* unit/json_read.c: reading JSON. */
#include "base/json_read.h"

#include "cases.h"

static struct wf_error err;

static bool accepts(const char *text, size_t bytes)
{
    struct wf_json_document document;
    if (wf_json_read(&document, text, bytes, &err) != WF_OK)
        return false;
    wf_json_document_destroy(&document);
    return true;
}

CASE(every_type_of_json_value_is_read)
{
    static const char text[] =
        " {\"list\": [1, [2], {}], \"low\": -9223372036854775808, \"high\": 9223372036854775808,\n"
        "\"real\": -2.5E-1, \"no\": false, \"none\": null,\r\t"
        "\"t\\u0065xt\": \"\\\"\\\\\\/\\n\\u00e9\\u20AC\\ud83d\\ude00\xc3\xa9\"} ";
    struct wf_json_document document;
    EXPECT(wf_json_read(&document, text, strlen(text), &err) == WF_OK, "%s", err.what);
    const struct wf_json_value *top = document.values.items, *list = wf_json_member(top, "list");
    int members = 0;
    WF_JSON_EACH (member, list)
        members++;
    EXPECT(members == 3 && list->count == 3 && top->count == 7, "%d members", members);
    EXPECT(wf_json_typed(top, "low", WF_JSON_INTEGER)->integer == INT64_MIN, "low");
    EXPECT(wf_json_typed(top, "high", WF_JSON_NUMBER)->number == 0x1p63, "high");
    EXPECT(wf_json_typed(top, "real", WF_JSON_NUMBER)->number == -0.25, "real");
    EXPECT(!wf_json_typed(top, "no", WF_JSON_BOOL)->truth, "no");
    EXPECT(wf_json_typed(top, "none", WF_JSON_NULL), "none");
    EXPECT(strcmp(wf_json_member(top, "text")->text,
                  "\"\\/\n\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xc3\xa9") == 0,
           "text");
    EXPECT(!wf_json_typed(top, "low", WF_JSON_STRING) && !wf_json_member(list, "low"), "absent");
    wf_json_document_destroy(&document);
}

CASE(what_is_nearly_json_is_refused_with_its_place)
{
    static const char *const bad[] = {
        "",           "[1,]",         "[,1]",        "[1 2]",
        "{\"a\":1,}", "{a:1}",        "{\"a\" 1}",   "[1}",
        "[",          "01",           "+1",          "-",
        "1.",         ".5",           "1e",          "1e999",
        "0x1",        "NaN",          "tru",         "'a'",
        "\"a",        "\"\t\"",       "\"\\x\"",     "\"\\",
        "\"\\u12\"",  "\"\\u0000\"",  "\"\\ud800\"", "\"\\udc00\\udc00\"",
        "\"\xff\"",   "\"\xc0\x80\"", "1 1",         "1//",
    };
    for (size_t i = 0; i < WF_LENGTH(bad); i++)
        EXPECT(!accepts(bad[i], strlen(bad[i])) && err.cause == WF_ARGUMENT, "%s", bad[i]);
    EXPECT(!accepts("1\0", 2), "a NUL");
    EXPECT(!accepts("[\"\\n\",\n  ?]", 11) && strstr(err.what, "line 2, column 3"), "%s", err.what);
}

CASE(json_is_read_up_to_each_limit_and_no_further)
{
    char *text = malloc(WF_JSON_MAX_BYTES + 1);
    for (size_t over = 0; over < 2; over++) {
        size_t depth = WF_JSON_DEPTH + over, values = WF_JSON_MAX_VALUES + over;
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        EXPECT(accepts(text, 2 * depth) == !over, "depth %zu", depth);
        for (size_t i = 1; i < values; i++) {
            text[2 * i - 1] = '0';
            text[2 * i] = i + 1 < values ? ',' : ']';
        }
        EXPECT(accepts(text, 2 * values - 1) == !over, "%zu values", values);
    }
    EXPECT(!accepts(text, WF_JSON_MAX_BYTES + 1) && strstr(err.what, "64 MiB"), "%s", err.what);
    free(text);
}
