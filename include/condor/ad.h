/* ClassAds as the starter writes them to .job.ad and .machine.ad: a "Name = expression" a line.
 * Nothing is evaluated, so only literal values can be read. Names match in any letter case. */
#ifndef CONDOR_AD_H
#define CONDOR_AD_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define AUTO_AD __attribute__((cleanup(ad_release)))

struct ad_attribute {
    char *name;
    char *expression;
    int line;
};

/* Start it as {0}. */
struct ad {
    struct ad_attribute *items;
    size_t count;
};

int ad_parse(struct ad *ad, const char *file_name, const char *text, size_t length,
             struct error *error);
int ad_read(struct ad *ad, const char *path, struct error *error);
void ad_release(struct ad *ad);

/* The last attribute of that name, or NULL. */
const struct ad_attribute *ad_find(const struct ad *ad, const char *name);

/* NULL unless the attribute is a string literal. The caller frees the result. */
char *ad_string(const struct ad *ad, const char *name);

/* Whether the attribute is the literal true. */
bool ad_is_true(const struct ad *ad, const char *name);

/* True if the attribute is a whole number from `min` to `max`, such as 4 or 4.0. */
bool ad_int(const struct ad *ad, const char *name, int min, int max, int *value);

/* Fills `nested` from an attribute of the form "[ Name = expression; ... ]", if there is one. */
void ad_nested(const struct ad *ad, const char *name, struct ad *nested);

#endif
