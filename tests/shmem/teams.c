/* shmem/teams.c: making, asking and destroying teams and contexts. */
#include "pes.h"

/* Whether the team works, and has exactly these PEs of the world. */
static bool consists_of(shmem_team_t team, int first, int step, int size)
{
    static int mine, all[64];
    bool right = shmem_team_n_pes(team) == size && first + step * shmem_team_my_pe(team) == me;
    mine = me;
    shmem_fcollect(team, all, &mine, 1);
    for (int i = 0; i < size; i++)
        right &= all[i] == first + step * i &&
                 shmem_team_translate_pe(team, i, SHMEM_TEAM_WORLD) == all[i] &&
                 shmem_team_translate_pe(SHMEM_TEAM_WORLD, all[i], team) == i &&
                 shmem_team_ptr(team, &mine, i) == shmem_ptr(&mine, all[i]);
    return right;
}

/* Splits the reversed team, and compares with a walk over the triplet. */
static void try_triplet(int first, int stride, int size)
{
    shmem_team_t team = SHMEM_TEAM_WORLD;
    bool valid = size > 0 && (stride != 0 || size == 1), member = false;
    for (int i = 0; i < size; i++) {
        valid &= first + i * stride >= 0 && first + i * stride < pes;
        member |= first + i * stride == pes - 1 - me;
    }
    CHECK((shmem_team_split_strided(reversed_team, first, stride, size, NULL, 0, &team) == 0) ==
          valid);
    CHECK((team != SHMEM_TEAM_INVALID) == (valid && member));
    CHECK(team == SHMEM_TEAM_INVALID || consists_of(team, pes - 1 - first, -stride, size));
    shmem_team_destroy(team);
}

CASE(a_triplet_makes_its_team_or_fails_on_every_pe)
{
    shmem_team_t team;
    start();
    for (int first = -1; first <= 4; first++)
        for (int stride = -2; stride <= 2; stride++)
            for (int size = 0; size <= 3; size++)
                try_triplet(first, stride, size);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, INT32_MAX, 3, NULL, 0, &team) != 0);
}

CASE(a_grid_has_rows_and_columns_even_if_ragged)
{
    shmem_team_t row, column;
    shmem_team_config_t wanted = { 3 }, got;
    start();
    for (int asked = 1; asked <= pes + 1; asked++) {
        int width = asked < pes ? asked : pes, x = me % width, left = pes - (me - x);
        CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, asked, &wanted, SHMEM_TEAM_NUM_CONTEXTS, &row,
                                  &wanted, 0, &column) == 0);
        CHECK(consists_of(row, me - x, 1, left < width ? left : width));
        CHECK(consists_of(column, x, width, (pes - 1 - x) / width + 1));
        CHECK(!shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &got) && got.num_contexts == 3);
        CHECK(!shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &got) && !got.num_contexts);
        CHECK(width == pes ||
              shmem_team_translate_pe(SHMEM_TEAM_WORLD, (me + width) % pes, row) ==
                  ((me + width) % pes / width == me / width ? (me + width) % pes % width : -1));
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 0, NULL, 0, &row, NULL, 0, &column) != 0);
    CHECK(row == SHMEM_TEAM_INVALID && column == SHMEM_TEAM_INVALID);
}

CASE(the_predefined_and_invalid_handles_answer_as_the_standard_says)
{
    static shmem_team_t team = SHMEM_TEAM_SHARED, other;
    static shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    start();
    CHECK(consists_of(SHMEM_TEAM_WORLD, 0, 1, pes));
    CHECK(getenv("TEST_LAYOUT") || consists_of(team, 0, 1, pes));
    CHECK(shmem_ctx_get_team(ctx, &team) == 0 && team == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_get_team(reversed, &team) == 0 && team == reversed_team);
    CHECK(shmem_ctx_get_team(SHMEM_CTX_INVALID, &team) != 0 && team == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_my_pe(team) == -1 && shmem_team_n_pes(team) == -1);
    CHECK(shmem_team_get_config(team, 0, NULL) != 0 && !shmem_team_ptr(team, &team, 0));
    CHECK(shmem_team_translate_pe(team, 0, reversed_team) == -1);
    CHECK(shmem_team_translate_pe(reversed_team, 0, team) == -1);
    CHECK(shmem_team_translate_pe(reversed_team, pes, SHMEM_TEAM_WORLD) == -1);
    CHECK(shmem_team_split_strided(team, 0, 1, 1, NULL, 0, &other) != 0);
    CHECK(shmem_team_split_2d(team, 1, NULL, 0, &other, NULL, 0, &other) != 0);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    shmem_ctx_destroy(ctx);
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE | SHMEM_CTX_SERIALIZED, &ctx) ==
          0);
    CHECK(shmem_ctx_get_team(ctx, &team) == 0 && team == SHMEM_TEAM_WORLD);
    shmem_ctx_destroy(ctx);
    CHECK(shmem_ctx_create(1L << 20, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
}

CASE(a_thousand_teams_exist_at_once_and_are_made_again)
{
    enum { TEAMS = 1000 };
    static shmem_team_t teams[TEAMS];
    shmem_ctx_t ctx;
    start();
    int count = pes > 4 || getenv("TEST_LAYOUT") ? TEAMS / 10 : TEAMS;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < count; i++) {
            CHECK(shmem_team_split_strided(i ? teams[i - 1] : SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0,
                                           &teams[i]) == 0);
            CHECK(shmem_team_create_ctx(teams[i], 0, &ctx) == 0);
        }
        CHECK(consists_of(teams[count - 1], 0, 1, pes));
        for (int i = 0; i < count; i++)
            shmem_team_destroy(teams[i]);
    }
}
