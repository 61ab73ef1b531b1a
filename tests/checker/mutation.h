/* checker/mutation.h: a case that breaks a proved plan, and expects a complaint. */
#pragma once
#include "fabrics.h"
#include "proof.h"

#define SLOT_BYTES 1024
#define EAGER_BYTES 256

struct subject {
    enum wf_kind kind;
    const char *algorithm;
    enum wf_protocol protocol;
    int ranks;
    bool in_place;
    enum wf_medium medium;
};

/* The layout is fixed here, so that no mutation depends on the tuning. */
static inline void make_claim(struct claim *claim, struct subject subject)
{
    *claim = (struct claim){ .fabric = usual_fabric(subject.medium, subject.ranks, 2),
                             .in_place = subject.in_place ? all_ranks(subject.ranks) : 0 };
    claim->fabric.layout.eager_bytes = EAGER_BYTES;
    claim->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].slot_bytes = SLOT_BYTES;
    uint64_t bytes = subject.protocol == WF_EAGER ? 2 * EAGER_BYTES : 3 * WF_MIB;
    claim->call = (struct wf_signature){ .count = bytes / sizeof(float),
                                         .kind = (uint8_t)subject.kind,
                                         .type = WF_F32 };
    bool made = false;
    for (size_t i = 0; !made && i < wf_algorithm_count; i++)
        made = strcmp(wf_algorithms[i].name, subject.algorithm) == 0 &&
               claim_plan(claim, &wf_algorithms[i], subject.protocol);
    EXPECT(made, "there is no algorithm \"%s\" for this", subject.algorithm);
}

static inline void expect_complaint(struct subject subject,
                                    void (*mutate)(struct claim *, struct wf_plan *),
                                    const char *expected)
{
    struct claim claim;
    make_claim(&claim, subject);
    const char *complaint = claim_refute(&claim);
    EXPECT(!complaint, "before the mutation: %s", complaint);
    for (int rank = 0; rank < subject.ranks; rank++)
        mutate(&claim, &claim.plans[rank]);
    complaint = claim_refute(&claim);
    EXPECT(complaint && strstr(complaint, expected), "\"%s\", not \"%s\"", expected,
           complaint ? complaint : "");
    puts(complaint);
}

/* The last argument is applied to the `plan` of each rank. */
#define MUTATION(name, subject, complaint, ...)                          \
    static void mutate_##name(struct claim *claim, struct wf_plan *plan) \
    {                                                                    \
        (void)claim, (void)plan;                                         \
        __VA_ARGS__;                                                     \
    }                                                                    \
    CASE(name)                                                           \
    {                                                                    \
        expect_complaint(subject, mutate_##name, complaint);             \
    }

static inline void swap_phases(struct wf_plan *plan, int a, int b)
{
    struct wf_phase first = plan->phases[a];
    plan->phases[a] = plan->phases[b];
    plan->phases[b] = first;
}
