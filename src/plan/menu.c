/* plan/menu.c: which of our methods stands for which of NCCL's cells. */
#include "plan/menu.h"

#include <math.h>

#include "plan/route.h"

/* NCCL's tree moves about as many bytes as its ring, and ours may move many times more. So a wish
 * for it that was made with NCCL in mind is only granted up to this many times the best cost. */
#define TREE_TOLERANCE 3

struct quote {
    enum wf_method method;
    unsigned channels;
    double cost_ns;
};

static struct quote ask(const struct wf_menu *menu, const struct wf_hierarchy *hierarchy,
                        uint8_t tuning)
{
    struct wf_signature call = menu->call;
    struct wf_choice choice;
    call.tuning = tuning;
    if (hierarchy) {
        struct wf_route route = wf_route_choose(hierarchy, &call);
        return (struct quote){ route.method, 1, route.cost_ns };
    }
    wf_plan_choose(menu->fabric, &call, 0, &choice);
    return (struct quote){ choice.method, choice.staged.channels, choice.cost_ns };
}

/* Fills the cost of each method. The planner's choice is made the cheapest, even where a setting
 * has forced it. */
static void ask_all(struct wf_menu *menu, const struct wf_hierarchy *hierarchy, double *costs_ns)
{
    double least_ns = INFINITY;
    for (enum wf_method method = WF_EAGERLY; method < WF_METHOD_COUNT; method++) {
        struct quote quote = { .cost_ns = INFINITY };
        if (wf_method_is_flat(method) == !hierarchy)
            quote = ask(menu, hierarchy, wf_tuning_make(method, WF_MAX_CHANNELS));
        costs_ns[method] = quote.cost_ns;
        menu->channels[method] = (uint8_t)quote.channels;
        least_ns = quote.cost_ns < least_ns ? quote.cost_ns : least_ns;
    }
    menu->own = ask(menu, hierarchy, 0).method;
    costs_ns[menu->own] = least_ns;
    costs_ns[WF_ANY_METHOD] = INFINITY;
}

static void fill_methods(struct wf_menu *menu, bool routed, const double *costs_ns)
{
    uint8_t *tree = menu->methods[WF_NCCL_TREE], *ring = menu->methods[WF_NCCL_RING];
    enum wf_method shallow = routed ? WF_TREE_ROUTE : WF_WHOLE;
    bool flat_wins =
        menu->own == WF_FLAT_ROUTE || costs_ns[WF_FLAT_ROUTE] < costs_ns[WF_RAIL_ROUTE];
    enum wf_method thrifty = !routed ? WF_IN_PARTS : flat_wins ? WF_FLAT_ROUTE : WF_RAIL_ROUTE;
    if (costs_ns[shallow] <= TREE_TOLERANCE * costs_ns[menu->own])
        tree[WF_NCCL_SIMPLE] = (uint8_t)shallow;
    ring[WF_NCCL_SIMPLE] = (uint8_t)(isfinite(costs_ns[thrifty]) ? thrifty : shallow);
    if (isfinite(costs_ns[WF_EAGERLY]))
        ring[WF_NCCL_LL] = WF_EAGERLY;
    if (isfinite(costs_ns[WF_WHOLE]))
        tree[WF_NCCL_LL] = ring[WF_NCCL_LL];
}

/* False if no cell is left. Among equals the planner's choice wins, and then the ring. */
static bool offer(struct wf_menu *menu, const double *costs_ns, unsigned banned_algorithms,
                  unsigned banned_protocols)
{
    double least_ns = INFINITY;
    for (int algorithm = WF_NCCL_ALGORITHMS; algorithm-- > 0;) {
        for (int protocol = 0; protocol < WF_NCCL_PROTOCOLS; protocol++) {
            enum wf_method method = menu->methods[algorithm][protocol];
            bool offered = isfinite(costs_ns[method]) &&
                           !((banned_algorithms >> algorithm | banned_protocols >> protocol) & 1);
            double rank_ns = method == menu->own ? 0 : costs_ns[method];
            menu->costs.us[algorithm][protocol] =
                offered ? (float)(costs_ns[method] / 1000) : WF_NOT_OFFERED;
            if (offered && rank_ns < least_ns) {
                least_ns = rank_ns;
                menu->cheapest = (struct wf_cell){ (uint8_t)algorithm, (uint8_t)protocol };
            }
        }
    }
    return isfinite(least_ns);
}

void wf_menu_make(struct wf_menu *out, const struct wf_fabric *fabric,
                  const struct wf_hierarchy *hierarchy, const struct wf_bans *bans,
                  const struct wf_signature *call)
{
    double costs_ns[WF_METHOD_COUNT];
    bool routed = hierarchy->ranks > 0, tuned = call->kind < WF_TUNED_KINDS;
    unsigned algorithms = tuned ? bans->algorithms[call->kind] : 0;
    unsigned protocols = tuned ? bans->protocols[call->kind] : 0;
    *out = (struct wf_menu){ .fabric = fabric, .call = *call };
    out->call.tuning = 0;
    ask_all(out, routed ? hierarchy : NULL, costs_ns);
    fill_methods(out, routed, costs_ns);
    if (!offer(out, costs_ns, algorithms, protocols) && !offer(out, costs_ns, algorithms, 0) &&
        !offer(out, costs_ns, 0, protocols))
        offer(out, costs_ns, 0, 0);
}

static bool is_cheaper(const struct wf_menu *menu, const struct wf_cost_table *edited,
                       struct wf_cell cell, struct wf_cell best)
{
    float cost = edited->us[cell.algorithm][cell.protocol];
    float least = edited->us[best.algorithm][best.protocol];
    /* As written, a NaN counts as ruled out. */
    return menu->costs.us[cell.algorithm][cell.protocol] >= 0 && cost >= 0 &&
           (!(least >= 0) || cost < least);
}

struct wf_cell wf_menu_pick(const struct wf_menu *menu, const struct wf_cost_table *edited)
{
    struct wf_cell best = menu->cheapest, cell;
    for (cell.algorithm = 0; cell.algorithm <= WF_NCCL_RING; cell.algorithm++)
        for (cell.protocol = 0; cell.protocol < WF_NCCL_PROTOCOLS; cell.protocol++)
            if (is_cheaper(menu, edited, cell, best))
                best = cell;
    return best;
}

uint8_t wf_menu_order(const struct wf_menu *menu, struct wf_cell cell, int channels)
{
    enum wf_method method = wf_menu_method(menu, cell);
    unsigned usual = menu->channels[method], taken = usual;
    if (channels > 0 && (unsigned)channels < usual)
        taken = ask(menu, NULL, wf_tuning_make(method, (unsigned)channels)).channels;
    return method == menu->own && taken == usual ? 0 : wf_tuning_make(method, taken);
}
