/* base/types.c: the names of types, operators and calls. */
#include "base/types.h"

#define TEXT(name, text) text,
#define TYPE_TEXT(name, text, bytes) text,

const char *wf_type_name(unsigned type)
{
    static const char *const names[] = { WF_TYPES(TYPE_TEXT) };
    return type < WF_LENGTH(names) ? names[type] : "unknown";
}

const char *wf_operator_name(unsigned op)
{
    static const char *const names[] = { WF_OPERATORS(TEXT) };
    return op < WF_LENGTH(names) ? names[op] : "unknown";
}

const char *wf_kind_name(unsigned kind)
{
    static const char *const names[] = { WF_KINDS(TEXT) };
    return kind < WF_LENGTH(names) ? names[kind] : "unknown";
}
