/* unit/reference.c: slow and plain reductions. */
#include "reference.h"

#include <math.h>
#include <string.h>

static const struct format {
    int exponent_bits, mantissa_bits;
    uint32_t largest; /* the code of the largest finite value */
    bool has_infinity, saturates;
} formats[WF_TYPE_COUNT] = {
    [WF_F16] = { 5, 10, 0x7bff, true, false },
    [WF_BF16] = { 8, 7, 0x7f7f, true, false },
    [WF_E4M3] = { 4, 3, 0x7e, false, true },
    [WF_E5M2] = { 5, 2, 0x7b, true, true },
};

bool reference_is_float(enum wf_type type)
{
    return type == WF_F32 || type == WF_F64 || formats[type].largest;
}

static uint64_t sign_bit(enum wf_type type)
{
    return (uint64_t)1 << (8 * wf_type_bytes(type) - 1);
}

/* What a code without its sign would be worth if all codes were finite. */
static double magnitude(enum wf_type type, uint32_t code)
{
    static double known[WF_TYPE_COUNT][1 << 15];
    if (known[type][code] == 0) {
        const struct format *format = &formats[type];
        uint32_t one = 1u << format->mantissa_bits;
        int exponent = (int)(code / one), bias = (1 << (format->exponent_bits - 1)) - 1;
        double fraction = (double)(code % one) / one;
        known[type][code] =
            exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
    }
    return known[type][code];
}

double reference_decode(enum wf_type type, uint64_t bits)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } native = { bits };
    if (type == WF_F32 || type == WF_F64)
        return type == WF_F32 ? native.f32 : native.f64;
    const struct format *format = &formats[type];
    uint32_t code = (uint32_t)(bits % sign_bit(type));
    double value = code <= format->largest ? magnitude(type, code) : NAN;
    if (code == format->largest + 1 && format->has_infinity)
        value = INFINITY;
    return bits & sign_bit(type) ? -value : value;
}

static uint32_t nearest_code(enum wf_type type, double value)
{
    const struct format *format = &formats[type];
    uint32_t low = 0, high = format->largest + !format->saturates;
    if (value >= magnitude(type, high))
        return high;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(magnitude(type, middle) <= value ? &low : &high) = middle;
    }
    double tie = (magnitude(type, low) + magnitude(type, high)) / 2;
    return value < tie || (value == tie && low % 2 == 0) ? low : high;
}

uint64_t reference_encode(enum wf_type type, double value)
{
    float single = (float)value;
    if (type == WF_F32 || type == WF_F64)
        return reference_load(type, type == WF_F32 ? (void *)&single : &value, 0);
    if (isnan(value))
        return sign_bit(type) - 1;
    return nearest_code(type, fabs(value)) | (signbit(value) ? sign_bit(type) : 0);
}

uint64_t reference_load(enum wf_type type, const void *array, size_t index)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * wf_type_bytes(type), wf_type_bytes(type));
    return bits;
}

void reference_store(enum wf_type type, void *array, size_t index, uint64_t bits)
{
    memcpy((char *)array + index * wf_type_bytes(type), &bits, wf_type_bytes(type));
}

/* A double has over twice a float's digits, so one operation rounded twice is rounded right. */
static double to_wide(enum wf_type type, double value)
{
    return type == WF_F64 ? value : (float)value;
}

static double combine_floats(enum wf_operator op, double a, double b)
{
    if (op != WF_MIN && op != WF_MAX)
        return op == WF_PROD ? a * b : a + b;
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool less = a < b || (a == b && signbit(a));
    return less == (op == WF_MIN) ? a : b;
}

static uint64_t reduce_floats(const struct wf_reduction *job, size_t index)
{
    enum wf_type type = job->type;
    double result = 0;
    for (int i = 0; i < job->source_count; i++) {
        double value = reference_decode(type, reference_load(type, job->sources[i], index));
        if (job->op == WF_AVG)
            value *= to_wide(type, 1.0 / job->source_count);
        if (job->op == WF_PREMUL)
            value *= reference_decode(type, reference_load(type, &job->scalars[i], 0));
        value = to_wide(type, value);
        result = i ? to_wide(type, combine_floats(job->op, result, value)) : value;
    }
    return reference_encode(type, result);
}

/* Wraps to the type's range. */
static __int128_t integer_value(enum wf_type type, uint64_t bits)
{
    __int128_t range = (__int128_t)sign_bit(type) * 2, value = bits & (range - 1);
    bool is_signed = type == WF_I8 || type == WF_I32 || type == WF_I64;
    return is_signed && value >= range / 2 ? value - range : value;
}

static uint64_t combine_integers(enum wf_type type, enum wf_operator op, uint64_t a, uint64_t b)
{
    if (op != WF_MIN && op != WF_MAX)
        return op == WF_PROD ? a * b : a + b;
    return (integer_value(type, a) < integer_value(type, b)) == (op == WF_MIN) ? a : b;
}

static uint64_t reduce_integers(const struct wf_reduction *job, size_t index)
{
    uint64_t result = 0;
    for (int i = 0; i < job->source_count; i++) {
        uint64_t value = reference_load(job->type, job->sources[i], index);
        if (job->op == WF_PREMUL)
            value *= job->scalars[i];
        result = i ? combine_integers(job->type, job->op, result, value) : value;
    }
    if (job->op == WF_AVG)
        result = (uint64_t)(integer_value(job->type, result) / job->source_count);
    return reference_load(job->type, &result, 0);
}

uint64_t reference_reduce(const struct wf_reduction *reduction, size_t index)
{
    return reference_is_float(reduction->type) ? reduce_floats(reduction, index)
                                               : reduce_integers(reduction, index);
}

bool reference_same(enum wf_type type, uint64_t a, uint64_t b)
{
    return a == b || (reference_is_float(type) && isnan(reference_decode(type, a)) &&
                      isnan(reference_decode(type, b)));
}
