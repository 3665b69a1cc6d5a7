/* Which components Open MPI will select, given the hosts and the settings made so far. */
#ifndef MPI_OPENMPI_FORECAST_H
#define MPI_OPENMPI_FORECAST_H

#include "transport_settings.h"

/* The last two are pml/cm, with mtl/ofi or mtl/psm2. */
enum pml { PML_UNKNOWN, PML_OB1, PML_UCX, PML_OFI, PML_PSM2 };

enum pml openmpi_forecast_pml(const struct decision *decision);

/* Whether pml/ucx could be the one on some node, even where the forecast is unknown. */
bool openmpi_may_select_ucx(const struct decision *decision);

/* The `forecast` hook. */
void openmpi_forecast(struct decision *decision);

#endif
