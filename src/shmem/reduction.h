/* shmem/reduction.h: SHMEM's types and operators, which are more than the core's. */
#pragma once
#include "cpu/reduce.h"

/* name, text, bytes */
#define WF_ELEMENTS(X)                                 \
    X(I8, "int8", 1)                                   \
    X(U8, "uint8", 1)                                  \
    X(I16, "int16", 2)                                 \
    X(U16, "uint16", 2)                                \
    X(I32, "int32", 4)                                 \
    X(U32, "uint32", 4)                                \
    X(I64, "int64", 8)                                 \
    X(U64, "uint64", 8)                                \
    X(F32, "float", 4)                                 \
    X(F64, "double", 8)                                \
    X(LONG_DOUBLE, "long double", sizeof(long double)) \
    X(COMPLEX_F32, "complex float", 8)                 \
    X(COMPLEX_F64, "complex double", 16)

#define WF_FOLDS(X) \
    X(SUM, "sum")   \
    X(PROD, "prod") X(MAX, "max") X(MIN, "min") X(AND, "and") X(OR, "or") X(XOR, "xor")

#define WF_ENUMERATE_ELEMENT(name, ...) WF_ELEMENT_##name,
#define WF_ENUMERATE_FOLD(name, ...) WF_FOLD_##name,
enum wf_element { WF_ELEMENTS(WF_ENUMERATE_ELEMENT) WF_ELEMENT_COUNT };
enum wf_fold { WF_FOLDS(WF_ENUMERATE_FOLD) WF_FOLD_COUNT };

unsigned wf_element_bytes(enum wf_element element);

/* Each gives "unknown" for a value out of range. */
const char *wf_element_name(unsigned element);
const char *wf_fold_name(unsigned fold);

/* How the CPU engine is to reduce. With a `function` the type is WF_U8: the engine counts bytes,
 * and its cuts keep elements of up to 64 bytes whole. */
struct wf_reducer {
    enum wf_type type;
    enum wf_operator op;
    wf_reduce_fn function; /* NULL for the engine's own */
};

/* The operator must suit the type. The rules of cpu/reduce.h hold. */
struct wf_reducer wf_reducer_for(enum wf_element element, enum wf_fold fold);
