/* unit/log.c: what reaches stderr. */
#include "base/log.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/settings.h"
#include "cases.h"

static int listener;

/* A datagram socket keeps writes apart. A sanitizer's report still fails the case, by its status.
 */
static void capture_stderr(void)
{
    int pair[2];
    EXPECT(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 && dup2(pair[0], STDERR_FILENO) >= 0,
           "%m");
    listener = pair[1];
}

/* The next write, or "". */
static const char *next_write(void)
{
    static char text[65536];
    ssize_t bytes = recv(listener, text, sizeof text - 1, MSG_DONTWAIT);
    text[bytes < 0 ? 0 : bytes] = '\0';
    return text;
}

static void expect_line(const char *after_host)
{
    char host[WF_HOST_BYTES], expected[512];
    wf_host_name(host);
    snprintf(expected, sizeof expected, "weft: %s%s\n", host, after_host);
    const char *line = next_write();
    EXPECT(strcmp(line, expected) == 0, "got \"%s\"", line);
}

CASE(a_message_is_one_write_with_its_host_and_rank)
{
    capture_stderr();
    wf_log(WF_LOG_ALWAYS, 0, "waited %d s", 30);
    expect_line(" rank 0: waited 30 s");
    wf_log(WF_LOG_ALWAYS, WF_THIS_RANK, "no rank yet");
    expect_line(": no rank yet");
}

CASE(control_characters_are_escaped_and_other_text_is_kept)
{
    capture_stderr();
    wf_log(WF_LOG_ALWAYS, 1, "%s", "a\nb\r\033[2J\t\177\037 ~%s caf\xc3\xa9");
    expect_line(" rank 1: a\\x0ab\\x0d\\x1b[2J\\x09\\x7f\\x1f ~%s caf\xc3\xa9");
}

CASE(a_long_message_is_cut_between_escapes_and_stays_one_line)
{
    char text[9000] = "";
    capture_stderr();
    for (int shift = 0; shift < 4; shift++) {
        wf_log(WF_LOG_ALWAYS, 1, "%*s%s", shift, "", (char *)memset(text, '\n', sizeof text - 1));
        const char *line = next_write(), *end = strchr(line, '\n');
        EXPECT(end && end - line > 500 && strcmp(end - 4, "\\x0a\n") == 0 && !*next_write(),
               "shift %d", shift);
    }
}

CASE(only_messages_up_to_the_level_are_written)
{
    capture_stderr();
    for (int level = WF_LOG_ALWAYS; level <= WF_LOG_INFO; level++) {
        wf_log_set_level(level);
        for (int message = WF_LOG_ALWAYS; message <= WF_LOG_INFO; message++) {
            wf_log(message, 0, "text");
            EXPECT(!*next_write() == (message > level), "%d at level %d", message, level);
        }
    }
}

CASE(an_error_becomes_the_latest_even_when_it_is_not_written)
{
    struct wf_error err;
    capture_stderr();
    EXPECT(!*wf_log_latest_error(), "%s", wf_log_latest_error());
    wf_fail(&err, WF_ARGUMENT, WF_THIS_RANK, "use 0 or 1", "root %d", 7);
    wf_log_error(WF_LOG_WARN, 0, &err);
    EXPECT(!*next_write() && strcmp(wf_log_latest_error(), "root 7; use 0 or 1") == 0, "%s",
           wf_log_latest_error());
    wf_fail(&err, WF_REMOTE, 3, NULL, "rank 3 left");
    wf_log_error(WF_LOG_ALWAYS, 0, &err);
    expect_line(" rank 0: rank 3 left");
}

CASE(an_unknown_word_warns_once_in_nccl_debug_and_is_an_error_in_weft_debug)
{
    static const char *const words[] = { "ERROR", "OFF", "0", "WARNING" };
    struct wf_settings settings;
    struct wf_error err;
    capture_stderr();
    for (size_t i = 0; i < WF_LENGTH(words); i++) {
        setenv("NCCL_DEBUG", words[i], 1);
        EXPECT(wf_settings_read(&settings, &err) == WF_OK && settings.debug == WF_LOG_ALWAYS, "%s",
               words[i]);
        const char *line = next_write();
        EXPECT(i == 0 ? strstr(line, "NCCL_DEBUG=\"ERROR\"") != NULL : !*line, "got \"%s\"", line);
    }
    setenv("WEFT_DEBUG", "ERROR", 1);
    EXPECT(wf_settings_read(&settings, &err) == WF_ARGUMENT, "WEFT_DEBUG=ERROR was accepted");
}
