/* The calls for virtual memory, pools and managed memory. Open MPI and UCX are linked to them, but
 * the simulated machine has none of the three. */
#include "driver.h"

/* If this did not fail, callers would take an ordinary allocation for virtual memory. */
enum status cuMemRetainAllocationHandle(void)
{
    return INVALID_VALUE;
}

static enum status refuse(void)
{
    return NOT_SUPPORTED;
}

ALSO_NAMED(refuse, cuMemAddressFree);
ALSO_NAMED(refuse, cuMemAddressReserve);
ALSO_NAMED(refuse, cuMemAllocAsync);
ALSO_NAMED(refuse, cuMemAllocManaged);
ALSO_NAMED(refuse, cuMemCreate);
ALSO_NAMED(refuse, cuMemExportToShareableHandle);
ALSO_NAMED(refuse, cuMemFreeAsync);
ALSO_NAMED(refuse, cuMemGetAccess);
ALSO_NAMED(refuse, cuMemGetAllocationGranularity);
ALSO_NAMED(refuse, cuMemGetAllocationPropertiesFromHandle);
ALSO_NAMED(refuse, cuMemImportFromShareableHandle);
ALSO_NAMED(refuse, cuMemMap);
ALSO_NAMED(refuse, cuMemPoolDestroy);
ALSO_NAMED(refuse, cuMemPoolExportPointer);
ALSO_NAMED(refuse, cuMemPoolExportToShareableHandle);
ALSO_NAMED(refuse, cuMemPoolGetAccess);
ALSO_NAMED(refuse, cuMemPoolImportFromShareableHandle);
ALSO_NAMED(refuse, cuMemPoolImportPointer);
ALSO_NAMED(refuse, cuMemPoolSetAccess);
ALSO_NAMED(refuse, cuMemRangeGetAttribute);
ALSO_NAMED(refuse, cuMemRelease);
ALSO_NAMED(refuse, cuMemSetAccess);
ALSO_NAMED(refuse, cuMemUnmap);
