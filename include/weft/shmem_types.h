/* weft/shmem_types.h: the types of each OpenSHMEM family.
 *
 * A table calls X(type, its name in functions, with). In a DISTINCT table no two types are the
 * same to the compiler, as _Generic demands. */
#ifndef WEFT_SHMEM_TYPES_H
#define WEFT_SHMEM_TYPES_H

__extension__ typedef float _Complex weft_complexf;
__extension__ typedef double _Complex weft_complexd;

/* clang-format off */
#define WEFT_SHMEM_SIGNED_WORDS(X, with) \
    X(int, int, with) X(long, long, with) X(long long, longlong, with)
#define WEFT_SHMEM_UNSIGNED_WORDS(X, with) \
    X(unsigned int, uint, with) X(unsigned long, ulong, with) X(unsigned long long, ulonglong, with)
#define WEFT_SHMEM_SHORTS(X, with) X(short, short, with) X(unsigned short, ushort, with)
#define WEFT_SHMEM_FLOATS(X, with) X(float, float, with) X(double, double, with)
#define WEFT_SHMEM_REALS(X, with) WEFT_SHMEM_FLOATS(X, with) X(long double, longdouble, with)
#define WEFT_SHMEM_COMPLEX(X, with) X(weft_complexf, complexf, with) X(weft_complexd, complexd, with)

#define WEFT_SHMEM_DISTINCT_AMO(X, with) \
    WEFT_SHMEM_SIGNED_WORDS(X, with) WEFT_SHMEM_UNSIGNED_WORDS(X, with)
#define WEFT_SHMEM_AMO(X, with) \
    WEFT_SHMEM_DISTINCT_AMO(X, with) X(int32_t, int32, with) X(int64_t, int64, with) \
    X(uint32_t, uint32, with) X(uint64_t, uint64, with) X(size_t, size, with) \
    X(ptrdiff_t, ptrdiff, with)

#define WEFT_SHMEM_DISTINCT_EXTENDED_AMO(X, with) \
    WEFT_SHMEM_DISTINCT_AMO(X, with) WEFT_SHMEM_FLOATS(X, with)
#define WEFT_SHMEM_EXTENDED_AMO(X, with) WEFT_SHMEM_AMO(X, with) WEFT_SHMEM_FLOATS(X, with)

#define WEFT_SHMEM_DISTINCT_BITWISE_AMO(X, with) \
    WEFT_SHMEM_UNSIGNED_WORDS(X, with) X(int32_t, int32, with) X(int64_t, int64, with)
#define WEFT_SHMEM_BITWISE_AMO(X, with) \
    WEFT_SHMEM_DISTINCT_BITWISE_AMO(X, with) X(uint32_t, uint32, with) X(uint64_t, uint64, with)

#define WEFT_SHMEM_DISTINCT_WAIT(X, with) WEFT_SHMEM_DISTINCT_AMO(X, with) WEFT_SHMEM_SHORTS(X, with)
#define WEFT_SHMEM_WAIT(X, with) WEFT_SHMEM_AMO(X, with) WEFT_SHMEM_SHORTS(X, with)

#define WEFT_SHMEM_CHARS(X, with) \
    X(char, char, with) X(signed char, schar, with) X(unsigned char, uchar, with)
#define WEFT_SHMEM_DISTINCT_RMA(X, with) \
    WEFT_SHMEM_DISTINCT_WAIT(X, with) WEFT_SHMEM_CHARS(X, with) WEFT_SHMEM_REALS(X, with)
#define WEFT_SHMEM_RMA(X, with) \
    WEFT_SHMEM_WAIT(X, with) WEFT_SHMEM_CHARS(X, with) WEFT_SHMEM_REALS(X, with) \
    X(int8_t, int8, with) X(int16_t, int16, with) X(uint8_t, uint8, with) X(uint16_t, uint16, with)

#define WEFT_SHMEM_DISTINCT_BITWISE_REDUCE(X, with) \
    WEFT_SHMEM_DISTINCT_BITWISE_AMO(X, with) X(unsigned char, uchar, with) \
    X(unsigned short, ushort, with) X(int8_t, int8, with) X(int16_t, int16, with)
#define WEFT_SHMEM_BITWISE_REDUCE(X, with) \
    WEFT_SHMEM_DISTINCT_BITWISE_REDUCE(X, with) X(uint8_t, uint8, with) X(uint16_t, uint16, with) \
    X(uint32_t, uint32, with) X(uint64_t, uint64, with) X(size_t, size, with)

#define WEFT_SHMEM_DISTINCT_ARITHMETIC(X, with) \
    WEFT_SHMEM_DISTINCT_RMA(X, with) WEFT_SHMEM_COMPLEX(X, with)
#define WEFT_SHMEM_ARITHMETIC(X, with) WEFT_SHMEM_RMA(X, with) WEFT_SHMEM_COMPLEX(X, with)

/* For the deprecated calls. */
#define WEFT_SHMEM_OLD_EXTENDED_AMO(X, with) \
    WEFT_SHMEM_SIGNED_WORDS(X, with) WEFT_SHMEM_FLOATS(X, with)
#define WEFT_SHMEM_OLD_WAIT(X, with) X(short, short, with) WEFT_SHMEM_SIGNED_WORDS(X, with)
#define WEFT_SHMEM_OLD_BITWISE(X, with) \
    WEFT_SHMEM_DISTINCT_WAIT(X, with) X(unsigned char, uchar, with)
#define WEFT_SHMEM_OLD_ORDERED(X, with) WEFT_SHMEM_DISTINCT_WAIT(X, with) WEFT_SHMEM_REALS(X, with)
#define WEFT_SHMEM_OLD_ARITHMETIC(X, with) \
    WEFT_SHMEM_OLD_ORDERED(X, with) WEFT_SHMEM_COMPLEX(X, with)

/* The untyped calls: X(what stands for the size in their names, the bytes of an element). */
#define WEFT_SHMEM_SIZES(X) X(8, 1) X(16, 2) X(32, 4) X(64, 8) X(128, 16)
#define WEFT_SHMEM_OLD_SIZES(X) X(32, 4) X(64, 8)
/* clang-format on */

#endif
