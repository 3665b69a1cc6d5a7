/* Finds the library. One before 4.2 has no groups. */
#include "launch/pmix/openpmix/library.h"

#include <dlfcn.h>

#include "base/alloc.h"
#include "base/text.h"

struct libpmix libpmix;

static bool load(const char *name, const char *versions, struct strvec *obstacles)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        strvec_push(obstacles, dlerror());
        return false;
    }
    bool is_whole = true;
#define FIND(name) is_whole &= (*(void **)&libpmix.name = dlsym(library, "PMIx_" #name)) != NULL;
    LIBPMIX_FUNCTIONS(FIND)
    const char *title = is_whole ? libpmix.Get_version() : "no PMIx";
    const char *version = title + strcspn(title, "0123456789");
    libpmix.major = *version - '0';
    if (text_matches(version, versions))
        return dlopen(name, RTLD_LAZY | RTLD_GLOBAL); /* for its plugins */
    strvec_pushf(obstacles, "%s is %.*s", name, (int)strcspn(title, "("), title);
    dlclose(library);
    return false;
}

#ifdef PMIX_IS_LINKED

/* The linked library is 5.x, which cannot make groups for clients of 6. Its plugins on the host, if
 * any, belong to another copy of it. */
int libpmix_load(const struct strvec *names, struct error *error)
{
    AUTO_STRVEC struct strvec obstacles = {0};
    (void)error;
    if (load(names->items[0], "6.*", &obstacles))
        return 0;
#define TAKE(name) libpmix.name = PMIx_##name;
    LIBPMIX_FUNCTIONS(TAKE)
    libpmix.major = 5;
    return setenv("PMIX_MCA_mca_base_component_disable_dlopen", "1", 1);
}

#else

int libpmix_load(const struct strvec *names, struct error *error)
{
    AUTO_STRVEC struct strvec obstacles = {0};
    for (size_t i = 0; i < names->count; i++)
        if (load(names->items[i], "4.[2-9].*|[56].*", &obstacles))
            return 0;
    AUTO_FREE char *list = strvec_join(&obstacles, "; ");
    return error_set(error,
                     "a direct launch needs PMIx 4.2 to 6.x (%s); install its library or put it on "
                     "LD_LIBRARY_PATH, use an htmpirun that carries it, or use --launch mpirun",
                     list);
}

#endif

int libpmix_check(pmix_status_t status, const char *task, struct error *error)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return 0;
    return error_set(error, "PMIx cannot %s: %s; use --launch mpirun", task,
                     libpmix.Error_string(status));
}

pmix_value_t *attributes_add(struct attributes *attributes, const char *key, pmix_data_type_t type)
{
    attributes->items =
        xreallocarray(attributes->items, attributes->count + 1, sizeof(pmix_info_t));
    pmix_info_t *info = &attributes->items[attributes->count++];
    *info = (pmix_info_t){.value.type = type};
    (void)snprintf(info->key, sizeof info->key, "%s", key);
    return &info->value;
}

const pmix_value_t *attribute_find(const pmix_info_t *items, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(items[i].key, key))
            return &items[i].value;
    return NULL;
}
