/* A function's name as its programmer would say it. */
#ifndef INSPECT_FUNCTION_NAME_H
#define INSPECT_FUNCTION_NAME_H

/* "sim::Grid::swap" for C++'s "void sim::Grid<double>::swap(int) const", and "halo::swap" for
 * gfortran's "__halo_MOD_swap". Other names stay as they are. The caller frees it. */
char *function_name_shorten(const char *name);

#endif
