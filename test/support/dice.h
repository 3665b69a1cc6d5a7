/* Seeded choices. */
#ifndef TEST_DICE_H
#define TEST_DICE_H

#include <stdint.h>

/* SplitMix64, so that a seed means the same with every C library. From 0 to `count` - 1. */
static inline int roll(uint64_t *dice, int count)
{
    uint64_t mix = *dice += 0x9e3779b97f4a7c15U;
    mix = (mix ^ mix >> 30) * 0xbf58476d1ce4e5b9U;
    mix = (mix ^ mix >> 27) * 0x94d049bb133111ebU;
    return (int)((mix ^ mix >> 31) % (uint64_t)count);
}

#endif
