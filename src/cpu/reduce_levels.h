/* cpu/reduce_levels.h: the reduction as built for each instruction set. */
#pragma once
#include "cpu/reduce.h"

void wf_reduce_portable(const struct wf_reduction *reduction);

#ifdef __x86_64__
void wf_reduce_avx2(const struct wf_reduction *reduction);
void wf_reduce_avx512(const struct wf_reduction *reduction);

/* The functions between these two may use the instructions that `features` names. System headers
 * are included before. */
#define WF_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define WF_TARGET_BEGIN(features) \
    WF_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define WF_TARGET_END WF_PRAGMA(clang attribute pop)
#else
#define WF_TARGET_BEGIN(features) WF_PRAGMA(GCC push_options) WF_PRAGMA(GCC target(features))
#define WF_TARGET_END WF_PRAGMA(GCC pop_options)
#endif
#endif
