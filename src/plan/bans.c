/* plan/bans.c: reading NCCL_ALGO and NCCL_PROTO. */
#include "plan/bans.h"

#include <string.h>
#include <strings.h>

struct vocabulary {
    const char *variables, *advice;
    int count;
    const char *words[WF_NCCL_ALGORITHMS];
};

/* A part of a text. */
struct cut {
    const char *at;
    size_t length;
};

/* Takes what comes before the first of `ends`, without the blanks around it. */
static struct cut take(const char **rest, const char *ends)
{
    struct cut cut = { *rest + strspn(*rest, " \t"), 0 };
    cut.length = strcspn(cut.at, ends);
    *rest = cut.at + cut.length;
    while (cut.length > 0 && strchr(" \t", cut.at[cut.length - 1]))
        cut.length--;
    return cut;
}

static bool is(struct cut cut, const char *word)
{
    return strlen(word) == cut.length && !strncasecmp(cut.at, word, cut.length);
}

static enum wf_cause refuse(const struct vocabulary *vocabulary, struct cut word, const char *what,
                            const char *advice, struct wf_error *err)
{
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, advice, "%s has \"%.*s\", which is no %s",
                   vocabulary->variables, (int)word.length, word.at, what);
}

/* Reads up to a semicolon or the end. */
static enum wf_cause read_list(const struct vocabulary *vocabulary, const char **rest,
                               uint8_t *banned, struct wf_error *err)
{
    *rest += strspn(*rest, " \t");
    bool inverted = **rest == '^';
    unsigned listed = 0;
    for (*rest += inverted; **rest && **rest != ';'; *rest += **rest == ',') {
        struct cut word = take(rest, ",;");
        int index = 0;
        while (index < vocabulary->count && !is(word, vocabulary->words[index]))
            index++;
        if (index < vocabulary->count)
            listed |= 1U << index;
        else if (word.length > 0)
            return refuse(vocabulary, word, "name of NCCL's", vocabulary->advice, err);
    }
    *banned = (uint8_t)(inverted || !listed ? listed : ~listed & ((1U << vocabulary->count) - 1));
    return WF_OK;
}

static enum wf_cause read_text(const struct vocabulary *vocabulary, const char *rest,
                               uint8_t banned[WF_TUNED_KINDS], struct wf_error *err)
{
    static const char kinds[] = "allowed before a colon: AllReduce, Reduce, ReduceScatter, "
                                "Broadcast, AllGather; only the first list may be for all";
    for (bool first = true; *rest; first = false, rest += *rest == ';') {
        const char *after = rest;
        struct cut prefix = take(&after, ":;");
        if (first && *after != ':') {
            WF_TRY(read_list(vocabulary, &rest, banned, err));
            memset(banned, banned[0], WF_TUNED_KINDS);
            continue;
        }
        rest = after + (*after == ':');
        if (prefix.length == 0 && *after != ':')
            continue;
        unsigned kind = 0;
        while (kind < WF_TUNED_KINDS && !is(prefix, wf_kind_name(kind)))
            kind++;
        if (kind == WF_TUNED_KINDS || *after != ':')
            return refuse(vocabulary, prefix, "COLLECTIVE:LIST", kinds, err);
        WF_TRY(read_list(vocabulary, &rest, &banned[kind], err));
    }
    return WF_OK;
}

enum wf_cause wf_bans_parse(struct wf_bans *out, const char *algorithms, const char *protocols,
                            struct wf_error *err)
{
    static const struct vocabulary of_algorithms = {
        "WEFT_ALGO or NCCL_ALGO",
        "allowed: Tree, Ring, CollNetDirect, CollNetChain, NVLS, NVLSTree, PAT",
        WF_NCCL_ALGORITHMS,
        { "Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT" }
    };
    static const struct vocabulary of_protocols = { "WEFT_PROTO or NCCL_PROTO",
                                                    "allowed: LL, LL128, Simple",
                                                    WF_NCCL_PROTOCOLS,
                                                    { "LL", "LL128", "Simple" } };
    *out = (struct wf_bans){ 0 };
    WF_TRY(read_text(&of_algorithms, algorithms, out->algorithms, err));
    return read_text(&of_protocols, protocols, out->protocols, err);
}

void wf_bans_join(struct wf_bans *bans, const struct wf_bans *more)
{
    for (int kind = 0; kind < WF_TUNED_KINDS; kind++) {
        bans->algorithms[kind] |= more->algorithms[kind];
        bans->protocols[kind] |= more->protocols[kind];
    }
}

bool wf_bans_are_empty(const struct wf_bans *bans)
{
    return !memcmp(bans, &(struct wf_bans){ 0 }, sizeof *bans);
}
