/* defaults.c: part of every program under AddressSanitizer, since tests set its variable too. */

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);

/* With WEFT_SANITIZE_TRAPS, this gives undefined behaviour its report and its stack. */
const char *__asan_default_options(void)
{
    return "handle_sigill=1";
}
/* NOLINTEND(bugprone-reserved-identifier) */
