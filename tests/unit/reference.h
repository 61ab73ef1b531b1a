/* unit/reference.h: the arithmetic of cpu/reduce.h, an element at a time and by other means: small
 * floats are decoded from their definition, and rounded by a search for the nearest. An element is
 * the low bytes of a word. */
#pragma once
#include "cpu/reduce.h"

bool reference_is_float(enum wf_type type);

/* Floats only. */
double reference_decode(enum wf_type type, uint64_t bits);
uint64_t reference_encode(enum wf_type type, double value);

uint64_t reference_load(enum wf_type type, const void *array, size_t index);
void reference_store(enum wf_type type, void *array, size_t index, uint64_t bits);

/* Element `index` of the result. */
uint64_t reference_reduce(const struct wf_reduction *reduction, size_t index);

/* The same bits, or both NaN. */
bool reference_same(enum wf_type type, uint64_t a, uint64_t b);
