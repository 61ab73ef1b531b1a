/* menu.c: NCCL_ALGO and NCCL_PROTO, and the cells that a tuner is offered. */
#include "plan/menu.h"

#include <inttypes.h>
#include <math.h>

#include "cases.h"

enum { TREE = 1, RING = 2, NVLS = 16, ALGORITHMS = 127, LL = 1, LL128 = 2, SIMPLE = 4 };

static struct wf_bans parse(const char *algorithms, const char *protocols)
{
    struct wf_bans bans;
    struct wf_error err;
    EXPECT(wf_bans_parse(&bans, algorithms, protocols, &err) == WF_OK, "%s", err.what);
    return bans;
}

CASE(lists_are_read_in_nccls_syntax)
{
    static const struct {
        const char *text;
        unsigned for_all_reduce, for_broadcast; /* what is allowed */
    } examples[] = {
        { "", ALGORITHMS, ALGORITHMS },
        { "ring", RING, RING },
        { " Tree , NVLS,", TREE | NVLS, TREE | NVLS },
        { "^Tree,nvls", ALGORITHMS - TREE - NVLS, ALGORITHMS - TREE - NVLS },
        { "Ring;allreduce:tree", TREE, RING },
        { "Broadcast: ^Ring ; AllReduce:Ring;", RING, ALGORITHMS - RING },
        { "tree;allreduce:ring;allreduce:nvls", NVLS, TREE },
    };
    for (size_t i = 0; i < WF_LENGTH(examples); i++) {
        struct wf_bans bans = parse(examples[i].text, "LL,Simple;allreduce:^LL");
        EXPECT((bans.algorithms[WF_ALL_REDUCE] ^ ALGORITHMS) == examples[i].for_all_reduce &&
                   (bans.algorithms[WF_BROADCAST] ^ ALGORITHMS) == examples[i].for_broadcast,
               "\"%s\"", examples[i].text);
        EXPECT(bans.protocols[WF_ALL_REDUCE] == LL && bans.protocols[WF_REDUCE] == LL128,
               "protocols");
    }
}

CASE(a_bad_list_is_refused_with_its_word)
{
    static const char *const examples[][2] = {
        { "Rnig", "\"Rnig\"" },
        { "Ring;Tree", "\"Tree\"" },
        { "alltoall:Ring", "\"alltoall\"" },
        { "Ring;allreduce", "\"allreduce\"" },
        { "Ring,^Tree", "\"^Tree\"" },
        { "allreduce:LL", "\"LL\"" },
    };
    for (size_t i = 0; i < WF_LENGTH(examples); i++) {
        struct wf_bans bans;
        struct wf_error err;
        EXPECT(wf_bans_parse(&bans, examples[i][0], "", &err) == WF_USAGE &&
                   strstr(err.what, "NCCL_ALGO") && strstr(err.what, examples[i][1]),
               "\"%s\"", examples[i][0]);
    }
}

static struct wf_fabric fabric_of(enum wf_medium medium, uint32_t ranks, int64_t eager_limit)
{
    return wf_fabric_make(
        &(struct wf_fabric_request){ .medium = medium,
                                     .ranks = ranks,
                                     .channels = medium == WF_HOST_MEMORY ? 1 : 32,
                                     .granule = 4096,
                                     .cache_bytes = 32 * WF_MIB,
                                     .staging_bytes = -1,
                                     .eager_limit = eager_limit });
}

static bool same_plan(const struct wf_choice *a, const struct wf_choice *b)
{
    return a->method == b->method && a->staged.channels == b->staged.channels;
}

static void check_cell(const struct wf_menu *menu, struct wf_cell cell, const struct wf_choice *own)
{
    struct wf_signature call = menu->call;
    struct wf_choice choice;
    int channels = (int)(case_random() % 40);
    call.tuning = wf_menu_order(menu, cell, channels);
    wf_plan_choose(menu->fabric, &call, 0, &choice);
    EXPECT(isfinite(choice.cost_ns) && choice.method == wf_menu_method(menu, cell) &&
               (choice.staged.protocol == WF_EAGER) == (cell.protocol == WF_NCCL_LL),
           "%s of %" PRIu64, wf_kind_name(call.kind), call.count);
    EXPECT(!channels || choice.staged.channels <= channels || choice.method == WF_EAGERLY, "%d",
           channels);
    EXPECT(same_plan(&choice, own) == (call.tuning == 0), "tuning %d", call.tuning);
    EXPECT(wf_menu_order(menu, cell, choice.staged.channels) == call.tuning, "one tuning a plan");
}

CASE(every_offered_cell_has_a_plan_and_an_untouched_table_changes_nothing)
{
    for (int trial = 0; trial < 20000; trial++) {
        struct wf_fabric fabric =
            fabric_of((enum wf_medium)(trial % 3), 2 + (uint32_t)(case_random() % 15),
                      trial % 5 ? -1 : (int64_t)(case_random() % 9000));
        struct wf_signature call = { .count = 1 + (case_random() >> (36 + case_random() % 28)),
                                     .kind = (uint8_t)(case_random() % WF_SEND) };
        struct wf_bans bans = { 0 };
        struct wf_menu menu;
        struct wf_choice own;
        if (trial % 2) {
            memset(bans.algorithms, (int)(case_random() % 4), sizeof bans.algorithms);
            memset(bans.protocols, (int)(case_random() % 8), sizeof bans.protocols);
        }
        wf_menu_make(&menu, &fabric, &(struct wf_hierarchy){ 0 }, &bans, &call);
        wf_plan_choose(&fabric, &call, 0, &own);
        struct wf_cell cell = wf_menu_pick(&menu, &menu.costs);
        EXPECT(menu.costs.us[cell.algorithm][cell.protocol] > 0, "trial %d has no cell", trial);
        EXPECT(trial % 2 || wf_menu_order(&menu, cell, 0) == 0, "trial %d", trial);
        for (cell.algorithm = 0; cell.algorithm < WF_NCCL_ALGORITHMS; cell.algorithm++)
            for (cell.protocol = 0; cell.protocol < WF_NCCL_PROTOCOLS; cell.protocol++)
                if (menu.costs.us[cell.algorithm][cell.protocol] != WF_NOT_OFFERED)
                    check_cell(&menu, cell, &own);
    }
}

CASE(a_wish_for_the_tree_is_not_granted_where_it_would_move_far_more_bytes)
{
    struct wf_bans bans = parse("Tree", "Simple");
    struct wf_fabric fabric = fabric_of(WF_GPU_MEMORY, 64, -1);
    struct wf_signature call = { .count = 4 * WF_KIB, .kind = WF_ALL_REDUCE };
    struct wf_menu menu;
    wf_menu_make(&menu, &fabric, &(struct wf_hierarchy){ 0 }, &bans, &call);
    EXPECT(wf_menu_method(&menu, menu.cheapest) == WF_WHOLE, "small");
    call.count = WF_GIB;
    wf_menu_make(&menu, &fabric, &(struct wf_hierarchy){ 0 }, &bans, &call);
    EXPECT(wf_menu_method(&menu, menu.cheapest) == WF_IN_PARTS, "large");
}
