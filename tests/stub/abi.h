/* abi.h: comparing our declarations with NVIDIA's. Include it after both.
 * It is C++ so that templates can take the prototypes apart. */
#pragma once
#include <cstddef>
#include <type_traits>

/* The build writes a line for each constant that the header has. */
#define SAME_CONSTANT(ours, theirs) static_assert((int)ours == (int)theirs, #ours);
#include "constants.h"

#define SAME_STRUCT(ours, theirs) \
    static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs), #ours)
#define SAME_FIELD(ours, our_field, theirs, their_field)                        \
    static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) && \
                      sizeof(ours{}.our_field) == sizeof(theirs{}.their_field), \
                  #our_field)

template <class T> constexpr bool is_word = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T> using Target = std::remove_cv_t<std::remove_pointer_t<T>>;

/* The same handle, or the same size, and so on for what a pointer points at. A device address may
 * be a pointer on our side. */
template <class Ours, class Theirs> constexpr bool same_parameter()
{
    if constexpr (std::is_same_v<Ours, Theirs>)
        return true;
    else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
        return same_parameter<Target<Ours>, Target<Theirs>>();
    else if constexpr (std::is_pointer_v<Ours>)
        return std::is_void_v<Target<Ours>> && std::is_same_v<Theirs, unsigned long long>;
    else
        return is_word<Ours> == is_word<Theirs> && sizeof(Ours) == sizeof(Theirs);
}

template <class Result, class... Ours, class... Theirs>
constexpr bool same_parameters(int (*)(Ours...), Result (*)(Theirs...))
{
    return (same_parameter<Ours, Theirs>() && ...);
}

#define SAME_FUNCTION(name, suffix, parameters) \
    static_assert(same_parameters((int(*) parameters)0, (decltype(&name##suffix))0), #name);
