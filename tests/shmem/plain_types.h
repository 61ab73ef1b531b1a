/* shmem/plain_types.h: the types that each generic call must take. The header's own tables cannot
 * serve, since the generic calls expand them and a macro does not nest. */
#pragma once

/* clang-format off */
#define PLAIN_OLD_AMO(X, w) X(int, int, w) X(long, long, w) X(long long, longlong, w)
#define PLAIN_OLD_EXTENDED_AMO(X, w) PLAIN_OLD_AMO(X, w) X(float, float, w) X(double, double, w)
#define PLAIN_UNSIGNED(X, w) \
    X(unsigned, uint, w) X(unsigned long, ulong, w) X(unsigned long long, ulonglong, w)
#define PLAIN_AMO(X, w) PLAIN_OLD_AMO(X, w) PLAIN_UNSIGNED(X, w)
#define PLAIN_EXTENDED_AMO(X, w) PLAIN_OLD_EXTENDED_AMO(X, w) PLAIN_UNSIGNED(X, w)
#define PLAIN_BITWISE_AMO(X, w) PLAIN_UNSIGNED(X, w) X(int32_t, int32, w) X(int64_t, int64, w)
#define PLAIN_WAIT(X, w) PLAIN_AMO(X, w) X(short, short, w) X(unsigned short, ushort, w)
#define PLAIN_RMA(X, w) \
    PLAIN_WAIT(X, w) X(char, char, w) X(signed char, schar, w) X(unsigned char, uchar, w) \
    X(float, float, w) X(double, double, w) X(long double, longdouble, w)
#define PLAIN_BITWISE_REDUCE(X, w) \
    PLAIN_BITWISE_AMO(X, w) X(uint8_t, uint8, w) X(uint16_t, uint16, w) X(int8_t, int8, w) \
    X(int16_t, int16, w)
#define PLAIN_ARITHMETIC(X, w) \
    PLAIN_RMA(X, w) X(float _Complex, complexf, w) X(double _Complex, complexd, w)
/* clang-format on */
