/* base/types.h: the element types, operators and kinds of call. Types and operators have NCCL's
 * numbers. */
#pragma once
#include "base/portable.h"

/* name, text, bytes */
#define WF_TYPES(X)        \
    X(I8, "int8", 1)       \
    X(U8, "uint8", 1)      \
    X(I32, "int32", 4)     \
    X(U32, "uint32", 4)    \
    X(I64, "int64", 8)     \
    X(U64, "uint64", 8)    \
    X(F16, "float16", 2)   \
    X(F32, "float32", 4)   \
    X(F64, "float64", 8)   \
    X(BF16, "bfloat16", 2) \
    X(E4M3, "fp8e4m3", 1)  \
    X(E5M2, "fp8e5m2", 1)

#define WF_OPERATORS(X) \
    X(SUM, "sum") X(PROD, "prod") X(MAX, "max") X(MIN, "min") X(AVG, "avg") X(PREMUL, "premulsum")

#define WF_KINDS(X)                    \
    X(ALL_REDUCE, "AllReduce")         \
    X(REDUCE, "Reduce")                \
    X(REDUCE_SCATTER, "ReduceScatter") \
    X(BROADCAST, "Broadcast")          \
    X(ALL_GATHER, "AllGather")         \
    X(ALL_TO_ALL, "AlltoAll")          \
    X(GATHER, "Gather")                \
    X(SCATTER, "Scatter")              \
    X(SEND, "Send")                    \
    X(RECV, "Recv")                    \
    X(WAIT_SIGNAL, "WaitSignal")

#define WF_ENUMERATE(name, ...) WF_##name,
enum wf_type { WF_TYPES(WF_ENUMERATE) WF_TYPE_COUNT };
enum wf_operator { WF_OPERATORS(WF_ENUMERATE) WF_OPERATOR_COUNT };
enum wf_kind { WF_KINDS(WF_ENUMERATE) WF_KIND_COUNT };

WF_INLINE unsigned wf_type_bytes(unsigned type)
{
    /* Four bits a type, so that device code needs no table in memory. */
#define WF_PACK_BYTES(name, text, bytes) | (uint64_t)(bytes) << 4 * WF_##name
    return (unsigned)((0 WF_TYPES(WF_PACK_BYTES)) >> 4 * type) & 15;
#undef WF_PACK_BYTES
}

WF_INLINE bool wf_kind_reduces(unsigned kind)
{
    return kind <= WF_REDUCE_SCATTER;
}

WF_INLINE bool wf_kind_has_root(unsigned kind)
{
    return kind == WF_REDUCE || kind == WF_BROADCAST || kind == WF_GATHER || kind == WF_SCATTER;
}

WF_INLINE bool wf_kind_is_collective(unsigned kind)
{
    return kind < WF_SEND;
}

/* Each gives "unknown" for a value out of range. */
const char *wf_type_name(unsigned type);
const char *wf_operator_name(unsigned op);
const char *wf_kind_name(unsigned kind);
